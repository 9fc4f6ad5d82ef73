#include "support/gateway.hpp"

#include <ctime>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "base/text.hpp"
#include "config/load.hpp"

namespace penstock::testing {
namespace {

void add_headers(http::Head& head, const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    std::string_view value = head.arena.copy(line);
    const std::string_view name = take_until(value, ':');
    head.fields.add(name, trim(value));
  }
}

std::string joined(const http::Fields& fields, std::string_view name) {
  std::string text;
  for (const http::Field& field : fields) {
    if (equals_ignoring_case(field.name, name)) {
      text.append(text.empty() ? "" : " | ").append(field.value);
    }
  }
  return text;
}

}  // namespace

WallTime utc(const char* text) {
  std::tm fields{};
  if (strptime(text, "%Y-%m-%d %H:%M:%S", &fields) == nullptr) throw std::invalid_argument(text);
  return WallTime(std::chrono::seconds(timegm(&fields)));
}

Call::Call(Gateway& gateway, Ask ask, std::uint64_t waiter_id)
    : context(&gateway),
      gateway_(gateway),
      policy_(gateway.policy),
      ask_(std::move(ask)),
      peer_{IpAddress::parse(ask_.from).value(), ask_.from} {
  head.method = ask_.method;
  head.target = ask_.target;
  head.has_body = !ask_.body.empty();
  head.content_length = ask_.body.size();
  add_headers(head, ask_.headers);
  context.wants_client = gateway.settings.log.access.has_value();
  follow(gateway.limiter.on_request_head(context, *policy_, head, peer_, waiter_id, gateway.now));
}

Call::~Call() { end(false); }

void Call::follow(admission::Step next) {
  step = next;
  if (step.action == admission::Step::Action::read_body) {
    step = gateway_.limiter.on_request_body(context, ask_.body, gateway_.now);
  }
  if (step.action == admission::Step::Action::reply) write_reply(context, reply);
  if (is_forwarded()) admission::Limiter::on_forward(context, head);
}

void Call::resume() { follow(gateway_.limiter.on_wake(context, gateway_.now)); }

void Call::respond(unsigned status, const std::vector<std::string>& headers) {
  reply.head.status = status;
  add_headers(reply.head, headers);
  admission::Limiter::on_response_head(context, reply.head, gateway_.now);
}

void Call::send(std::string_view data) { admission::Limiter::on_response_data(context, data); }

void Call::end(bool complete) {
  if (!std::exchange(has_ended_, true)) gateway_.limiter.on_finish(context, complete, gateway_.now);
}

std::string Call::header(std::string_view name) const { return joined(reply.head.fields, name); }
std::string Call::upstream_header(std::string_view name) const { return joined(head.fields, name); }

Gateway::Gateway(const std::string& yaml) { reload(yaml); }

void Gateway::reload(const std::string& yaml) {
  const config::Loaded loaded =
      config::load_text(yaml, "routes.yaml", {upstream::ServerAddress{"127.0.0.1", 9000}});
  if (!loaded.policy) throw std::invalid_argument(loaded.errors.front());
  loaded.policy->bind(registry);
  policy = loaded.policy;
  settings = loaded.settings;
}

std::unique_ptr<Call> Gateway::start(Ask ask) {
  return std::make_unique<Call>(*this, std::move(ask), ++last_waiter_id_);
}

std::unique_ptr<Call> Gateway::call(Ask ask, unsigned status) {
  auto call = start(std::move(ask));
  if (call->is_forwarded()) call->respond(status);
  call->end();
  return call;
}

std::string Gateway::statuses(int count, const Ask& ask, unsigned status) {
  std::string text;
  while (count-- > 0)
    text += (text.empty() ? "" : " ") + std::to_string(call(ask, status)->status());
  return text;
}

int Gateway::admitted(int count, const Ask& ask) {
  int passed = 0;
  while (count-- > 0) passed += call(ask)->is_forwarded() ? 1 : 0;
  return passed;
}

std::string with_limit(const std::string& limit) {
  return "routes:\n  - path: /\n    limit: " + limit + "\n";
}

Scratch::Scratch() : path_(std::filesystem::temp_directory_path() / "penstock-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string Scratch::write(const std::string& name, const std::string& content) const {
  std::ofstream(path_ + "/" + name, std::ios::binary) << content;
  return path_ + "/" + name;
}

std::string Scratch::read(const std::string& name) const {
  std::ostringstream content;
  content << std::ifstream(path_ + "/" + name, std::ios::binary).rdbuf();
  return content.str();
}

}  // namespace penstock::testing
