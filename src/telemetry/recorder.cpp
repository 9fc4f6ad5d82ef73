#include "telemetry/recorder.hpp"

namespace penstock::telemetry {
namespace {

using admission::Outcome;

constexpr std::string_view request_id = "X-Request-Id";

Outcome outcome_of_undecided(unsigned status) {
  if (status == 503) return Outcome::overloaded;
  return status == 413 ? Outcome::too_large : Outcome::undecided;
}

}  // namespace

Recorder::Recorder(const admission::Policy& policy, const LogSettings& log,
                   std::shared_ptr<const Metrics> metrics, std::size_t worker, LineWriter& lines)
    : metrics_(std::move(metrics)),
      worker_(worker),
      lines_(lines),
      format_(log.format),
      has_log_(log.access.has_value()) {
  if (has_log_) mask_.emplace(policy.make_key_mask());
}

Recorder::Recorder(const Recorder& whole, const admission::PolicySubset& subset)
    : metrics_(whole.metrics_ ? std::make_shared<Metrics>(*whole.metrics_, subset) : nullptr),
      worker_(whole.worker_),
      lines_(whole.lines_),
      format_(whole.format_),
      has_log_(whole.has_log_) {}

void Recorder::capture_request(LoggedRequest& logged, http::RequestHead& head, bool is_preflight) {
  logged.fields.clear();
  mask_->add_keys(head.fields, logged.fields, head.arena);
  // These headers may be keys too, and then the masked value is logged.
  const auto shown = [&](std::string_view name) {
    return logged.fields.find(name).value_or(head.fields.find(name).value_or(""));
  };
  logged.method = head.method;
  logged.target = mask_->target(head.target, head.arena);
  logged.version = head.version;
  logged.host = head.host();
  logged.referer = mask_->url(shown("Referer"), head.arena);
  logged.user_agent = shown("User-Agent");
  logged.id = shown(request_id);
  if (logged.id.empty()) {
    logged.id = lines_.new_request_id(head.arena);
    head.fields.add(http::Field{request_id, logged.id});
  }
  if (!is_preflight) return;
  for (const std::string_view name : {"Origin", "Access-Control-Request-Method"}) {
    if (!logged.fields.find(name)) logged.fields.add(name, shown(name));
  }
}

void Recorder::on_decision(RequestRecord& record, const admission::RequestContext& context,
                           SteadyTime now) {
  set_outcome(record, context.match.route, context.outcome);
  if (metrics_ && (record.outcome == Outcome::allowed || record.outcome == Outcome::limited)) {
    count_limits(context, now);
  }
}

void Recorder::set_outcome(RequestRecord& record, const admission::Route* route, Outcome outcome) {
  record.outcome = outcome;
  if (metrics_)
    metrics_->of(route).local(worker_).outcomes[static_cast<std::size_t>(outcome)].add();
}

void Recorder::count_limits(const admission::RequestContext& context, SteadyTime now) {
  for (const auto& [matched, entry] : context.limits()) {
    LimitCounts& counts = metrics_->of(*matched.limit).local(worker_);
    if (entry.refuses()) counts.refused.add();
    if (context.outcome == Outcome::allowed && !entry.result.lacked_room) counts.admitted.add();
    counts.last_request.store(now, std::memory_order_relaxed);
    if (entry.result.lacked_room) counts.last_refusal.store(now, std::memory_order_relaxed);
    if (matched.limit->per.empty()) continue;
    const std::lock_guard lock(counts.top_keys_mutex);
    counts.busiest.add(matched, entry.result.key, now);
    if (entry.result.lacked_room) counts.most_refused.add(matched, entry.result.key, now);
  }
}

void Recorder::on_response(RequestRecord& record, http::ResponseHead& head) const {
  record.status = head.status;
  if (has_log_ && !head.fields.find(request_id)) {
    head.fields.add(http::Field{request_id, record.request.id});
  }
}

void Recorder::on_finish(RequestRecord& record, const http::Peer& peer,
                         const admission::RequestContext& context, SteadyTime now) {
  if (!record.outcome)
    set_outcome(record, context.match.route, outcome_of_undecided(record.status));
  if (metrics_) count_response(record, context.match.route, now);
  if (has_log_) lines_.write(format_, record, peer, &context);
}

void Recorder::count_response(const RequestRecord& record, const admission::Route* route,
                              SteadyTime now) {
  RouteCounts& counts = metrics_->of(route).local(worker_);
  // HTTP tells a client to treat a status past 599 as a 5xx.
  if (record.status != 0) counts.status_classes[std::min(record.status / 100, 5U) - 1].add();
  if (record.forwarded) counts.duration.add(now - record.arrival.steady);
  if (record.answered) counts.upstream_response.add(*record.answered - *record.forwarded);
}

void Recorder::on_bad_request(const http::Peer& peer, const http::Reply& reply, Instant now) {
  RequestRecord record{
      .arrival = now, .status = reply.head.status, .body_bytes = reply.body.size()};
  set_outcome(record, nullptr, Outcome::bad_request);
  if (metrics_) count_response(record, nullptr, now.steady);
  if (has_log_) lines_.write(format_, record, peer, nullptr);
}

}  // namespace penstock::telemetry
