#include "upstream/fetch.hpp"

namespace penstock::upstream {

Fetch::Fetch(PoolContext& pool_context, const UpstreamSettings& upstream,
             const ServerAddress& server, std::string_view target,
             std::function<void(const Result&)> on_result)
    : pool_(pool_context, upstream, server, Pool::Use::any),
      on_result_(std::move(on_result)),
      deadline_(pool_context.loop, [this] { finish("it did not answer in time"); }) {
  request_.method = "GET";
  request_.target = request_.arena.copy(target);
  request_.fields.add("Host", upstream.host.empty() ? server.authority : upstream.host);
  request_.fields.add("User-Agent", "penstock");
  needs_new_connection = true;
}

void Fetch::start(Duration timeout) {
  if (is_linked() || stream_ != nullptr) return;
  reply_.clear();
  connect_timeout = timeout;
  deadline_.set(timeout);
  pool_.wait(*this);
}

void Fetch::on_session(http::UpstreamSession& session) {
  stream_ = &session.open(*this);
  stream_->send_head(request_);
  stream_->send_end({});
}

void Fetch::on_head(http::ResponseHead& head) {
  if (head.is_interim()) return;
  reply_.status = head.status;
  reply_.copy_fields(head.fields);
}

void Fetch::on_data(std::string_view data) {
  if (body_.size() + data.size() > max_body_size) return finish("its answer is over 1 MiB");
  body_ += data;
}

void Fetch::on_end(const http::Fields& /*trailers*/) {
  const unsigned status = reply_.status;
  finish(status < 400 ? "" : "it answered " + std::to_string(status), status);
}

void Fetch::finish(std::string error, unsigned status) {
  release();
  deadline_.clear();
  pool_.close_idle_sessions();
  on_result_({std::move(error), std::exchange(body_, {}), status});
}

void Fetch::release() {
  if (is_linked()) pool_.stop_waiting(*this);
  if (stream_ != nullptr) std::exchange(stream_, nullptr)->release();
}

}  // namespace penstock::upstream
