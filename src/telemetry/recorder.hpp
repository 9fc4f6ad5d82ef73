#pragma once

#include <memory>
#include <optional>

#include "admission/context.hpp"
#include "http/reply.hpp"
#include "identity/key_mask.hpp"
#include "telemetry/line_writer.hpp"
#include "telemetry/metrics.hpp"
#include "telemetry/settings.hpp"

namespace penstock::telemetry {

// Records one worker's requests under one config, in the metrics and the access log. With neither,
// it does almost nothing.
class Recorder {
 public:
  // `metrics` is null if there is no admin API to read them.
  Recorder(const admission::Policy& policy, const LogSettings& log,
           std::shared_ptr<const Metrics> metrics, std::size_t worker, LineWriter& lines);

  // For requests that outlive a reload, and so have moved to the subset.
  Recorder(const Recorder& whole, const admission::PolicySubset& subset);

  // Whether it needs to know which client a request came from.
  bool wants_client() const { return has_log_; }

  // Before the head is changed for the upstream. If there is a log, it gives the request an id.
  void on_arrival(RequestRecord& record, http::RequestHead& head,
                  const admission::RequestContext& context) {
    if (mask_) capture_request(record.request, head, context.match.is_preflight);
  }
  // As the request is forwarded or refused: one that lasts for hours counts at once.
  void on_decision(RequestRecord& record, const admission::RequestContext& context, SteadyTime now);
  // For the final head that the client gets.
  void on_response(RequestRecord& record, http::ResponseHead& head) const;
  void on_finish(RequestRecord& record, const http::Peer& peer,
                 const admission::RequestContext& context, SteadyTime now);
  void on_bad_request(const http::Peer& peer, const http::Reply& reply, Instant now);

 private:
  void capture_request(LoggedRequest& logged, http::RequestHead& head, bool is_preflight);
  void count_limits(const admission::RequestContext& context, SteadyTime now);
  void set_outcome(RequestRecord& record, const admission::Route* route,
                   admission::Outcome outcome);
  void count_response(const RequestRecord& record, const admission::Route* route, SteadyTime now);

  std::shared_ptr<const Metrics> metrics_;
  std::size_t worker_;
  LineWriter& lines_;
  log::Format format_;
  bool has_log_;
  // Only needed as a request arrives, and only for the log.
  std::optional<identity::KeyMask> mask_;
};

}  // namespace penstock::telemetry
