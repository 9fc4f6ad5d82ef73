#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "redis/discovery.hpp"
#include "shared/primary.hpp"
#include "shared/secret.hpp"
#include "shared/shared_store.hpp"

namespace penstock::shared {

// One worker's way to the store, whether that is one server, a Sentinel group or a Cluster. It
// sends each call to the primary of its slot, and agrees on the secret with the other nodes.
class Client final : Primary::Owner, redis::Discovery::Owner {
 public:
  // `on_beat` is called a few times a second, and as soon as the store is back.
  Client(net::Loop& loop, Status& status, User user, std::function<void()> on_beat);

  // Runs the loop until the store has answered or failed, so that the first requests are not
  // decided without it. Throws std::runtime_error if it rejects the settings.
  void connect();

  bool is_cluster() const { return status_.settings.layout == StoreSettings::Layout::cluster; }
  bool is_up() const { return condition_ == Condition::up; }
  bool can_reach(unsigned slot) const;
  // Of no use until some slot can be reached.
  const Digest& caller_of(const Digest& fingerprint) { return secret_.caller_of(fingerprint); }

  // The call may hear of a failure at once.
  void send(Call& call);

  // Redis's time, as near as its last reply told.
  WallTime time_at(Instant now) const { return now.wall + clock_lead_; }
  void note_time(WallTime time) { clock_lead_ = time - loop_.now().wall; }

 private:
  enum class Condition { starting, up, down };

  void on_ranges(const std::vector<redis::Range>& ranges) override;
  void on_no_ranges(const redis::Trouble& trouble) override;
  void on_server_changed() override;
  std::string_view secret() const override { return secret_.text(); }
  void on_secret_copy(std::string_view copy) override { secret_.note_copy(copy); }
  void redirect(Call& call, Primary& from, std::string_view reply) override;

  Primary& server_for(const redis::Node& node);
  void name_secret_copy(Primary& server);
  void check_secret();
  void assess();
  void report(const redis::Trouble& trouble);
  void beat();
  bool is_misguided() const;

  net::Loop& loop_;
  Status& status_;
  User user_;
  std::function<void()> on_beat_;
  std::optional<redis::Discovery> discovery_;
  std::vector<std::unique_ptr<Primary>> servers_;
  // What the guide last answered.
  std::vector<redis::Range> ranges_;
  // By slot; null where it is not known.
  std::vector<Primary*> owners_;
  // Those that owned a slot when the guide last answered.
  std::vector<Primary*> primaries_;

  Secret secret_;
  Duration clock_lead_{};

  Condition condition_ = Condition::starting;
  bool is_connecting_ = false;
  std::optional<redis::Trouble> rejection_;
  net::Deadline next_beat_;
  unsigned beats_ = 0;
};

}  // namespace penstock::shared
