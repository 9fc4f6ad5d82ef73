#pragma once

#include <memory>
#include <optional>

#include "policy/admission.hpp"
#include "policy/key_mask.hpp"
#include "telemetry/line_writer.hpp"
#include "telemetry/metrics.hpp"

namespace penstock::telemetry {

// Tells the metrics and the access log of one worker's requests under one config. With neither, it
// does next to nothing.
class Recorder {
 public:
  // `metrics` is null if there is no admin API to read them.
  Recorder(const policy::Snapshot& snapshot, std::shared_ptr<const Metrics> metrics,
           std::size_t worker, LineWriter& lines);

  // For requests that have arrived, and been moved to the excerpt.
  Recorder(const Recorder& whole, const policy::Excerpt& excerpt);

  // Before the head is changed for the upstream. If there is a log, it gives the request an id.
  void on_arrival(Passage& passage, http::RequestHead& head, const policy::Admission& admission) {
    if (mask_) note_request(passage.request, head, admission.is_preflight());
  }
  // As the request is forwarded or refused: one that lasts for hours counts at once.
  void on_decision(Passage& passage, const policy::Admission& admission, SteadyTime now);
  // For the final head that the client gets.
  void on_response(Passage& passage, http::ResponseHead& head) const;
  void on_finish(Passage& passage, const http::Peer& peer, const policy::Admission& admission,
                 SteadyTime now);
  void on_bad_request(const http::Peer& peer, const http::Reply& reply, Instant now);

 private:
  void note_request(LoggedRequest& logged, http::RequestHead& head, bool is_preflight);
  void count_limits(const policy::Admission& admission, SteadyTime now);
  void seal(Passage& passage, const policy::Route* route, Fate fate);
  void count_response(const Passage& passage, const policy::Route* route, SteadyTime now);

  std::shared_ptr<const Metrics> metrics_;
  std::size_t worker_;
  LineWriter& lines_;
  log::Format format_;
  bool has_log_;
  // Only needed as a request arrives, and only for the log.
  std::optional<policy::KeyMask> mask_;
};

}  // namespace penstock::telemetry
