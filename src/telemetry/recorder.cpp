#include "telemetry/recorder.hpp"

namespace penstock::telemetry {
namespace {

using policy::Outcome;

constexpr std::string_view request_id = "X-Request-Id";

Fate fate_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::allowed: return Fate::allowed;
    case Outcome::limited: return Fate::limited;
    case Outcome::no_route: return Fate::no_route;
    case Outcome::too_large: return Fate::too_large;
    case Outcome::ambiguous_path: return Fate::bad_request;
    case Outcome::ambiguous_key:
    case Outcome::unreadable_body: return Fate::bad_key;
    case Outcome::missing_key: return Fate::missing_key;
    case Outcome::store_down: return Fate::store_down;
    case Outcome::usage: return Fate::usage;
    case Outcome::undecided: break;
  }
  return Fate::abandoned;
}

Fate fate_of_undecided(unsigned status) {
  if (status == 503) return Fate::overloaded;
  return status == 413 ? Fate::too_large : Fate::abandoned;
}

}  // namespace

Recorder::Recorder(const policy::Snapshot& snapshot, std::shared_ptr<const Metrics> metrics,
                   std::size_t worker, LineWriter& lines)
    : metrics_(std::move(metrics)),
      worker_(worker),
      lines_(lines),
      format_(snapshot.settings.log_format),
      has_log_(snapshot.settings.access_log.has_value()) {
  if (has_log_) mask_.emplace(snapshot);
}

Recorder::Recorder(const Recorder& whole, const policy::Excerpt& excerpt)
    : metrics_(whole.metrics_ ? std::make_shared<Metrics>(*whole.metrics_, excerpt) : nullptr),
      worker_(whole.worker_),
      lines_(whole.lines_),
      format_(whole.format_),
      has_log_(whole.has_log_) {}

void Recorder::note_request(LoggedRequest& logged, http::RequestHead& head, bool is_preflight) {
  logged.fields.clear();
  mask_->add_keys(head.fields, logged.fields, head.arena);
  // Even these can be a limit's key.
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

void Recorder::on_decision(Passage& passage, const policy::Admission& admission, SteadyTime now) {
  seal(passage, admission.route(), fate_of(admission.outcome()));
  if (metrics_ && (passage.fate == Fate::allowed || passage.fate == Fate::limited)) {
    count_limits(admission, now);
  }
}

void Recorder::seal(Passage& passage, const policy::Route* route, Fate fate) {
  passage.fate = fate;
  if (metrics_) metrics_->of(route).own(worker_).fates[static_cast<std::size_t>(fate)].add();
}

void Recorder::count_limits(const policy::Admission& admission, SteadyTime now) {
  for (std::size_t index = 0; index < admission.charges().size(); ++index) {
    const policy::Charge& charge = admission.charges()[index];
    const limit::Claim& claim = admission.claims()[index];
    LimitCounts& counts = metrics_->of(*charge.limit).own(worker_);
    if (claim.refuses()) counts.refused.add();
    if (admission.outcome() == Outcome::allowed && !claim.lacked_room) counts.admitted.add();
    counts.last_request.store(now, std::memory_order_relaxed);
    if (claim.lacked_room) counts.last_refusal.store(now, std::memory_order_relaxed);
    if (charge.limit->per.empty()) continue;
    const std::lock_guard lock(counts.top_keys_mutex);
    counts.busiest.add(charge, claim, now);
    if (claim.lacked_room) counts.most_refused.add(charge, claim, now);
  }
}

void Recorder::on_response(Passage& passage, http::ResponseHead& head) const {
  passage.status = head.status;
  if (has_log_ && !head.fields.find(request_id)) {
    head.fields.add(http::Field{request_id, passage.request.id});
  }
}

void Recorder::on_finish(Passage& passage, const http::Peer& peer,
                         const policy::Admission& admission, SteadyTime now) {
  if (!passage.fate) seal(passage, admission.route(), fate_of_undecided(passage.status));
  if (metrics_) count_response(passage, admission.route(), now);
  if (has_log_) lines_.write(format_, passage, peer, &admission);
}

void Recorder::count_response(const Passage& passage, const policy::Route* route, SteadyTime now) {
  RouteCounts& counts = metrics_->of(route).own(worker_);
  // HTTP has a client take a status past 599 for a 5xx.
  if (passage.status != 0) counts.status_classes[std::min(passage.status / 100, 5U) - 1].add();
  if (passage.forwarded) counts.duration.add(now - passage.arrival.steady);
  if (passage.answered) counts.upstream_response.add(*passage.answered - *passage.forwarded);
}

void Recorder::on_bad_request(const http::Peer& peer, const http::Reply& reply, Instant now) {
  Passage passage{.arrival = now, .status = reply.head.status, .body_bytes = reply.body.size()};
  seal(passage, nullptr, Fate::bad_request);
  if (metrics_) count_response(passage, nullptr, now.steady);
  if (has_log_) lines_.write(format_, passage, peer, nullptr);
}

}  // namespace penstock::telemetry
