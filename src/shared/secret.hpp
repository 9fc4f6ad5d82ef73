#pragma once

#include <functional>
#include <string>

#include "shared/primary.hpp"

namespace penstock::shared {

// What callers' digests are keyed with. As a call, it offers the one that this worker has and takes
// whichever stands. So the running nodes put the same one back into a Redis that has been emptied.
class Secret final : public Call {
 public:
  // `on_heard` is called after each reply, with Redis's time.
  Secret(Status& status, std::function<void(WallTime)> on_heard);

  bool is_known() const { return source_ == Source::adopted; }
  bool is_heard_of() const { return source_ != Source::made_up; }
  // Empty until it is known.
  std::string_view text() const { return is_known() ? text_ : std::string_view(); }
  // What the store knows a key by. Of no use until the secret is known.
  const Digest& caller_of(const Digest& fingerprint);

  // A primary's copy, which is offered in place of a new secret.
  void note_copy(std::string_view copy);
  // For when the secret's own primary is down.
  void make_do_with_copy();
  // Returns false if the last call is still under way.
  bool begin_call() { return !std::exchange(is_under_way_, true); }

 private:
  enum class Source { made_up, copy, adopted };

  void add_arguments(std::vector<std::string_view>& command) override;
  bool on_reply(std::string_view reply) override;
  void on_failure(Failure /*failure*/) override { is_under_way_ = false; }
  void adopt();

  Status& status_;
  std::function<void(WallTime)> on_heard_;
  std::string name_;
  std::string text_;
  Source source_ = Source::made_up;
  Digester digester_;
  // A request's limits often share a key, and so do a busy caller's requests.
  Digest last_fingerprint_;
  Digest last_caller_;
  bool is_under_way_ = false;
};

}  // namespace penstock::shared
