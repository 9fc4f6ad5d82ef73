#include "shared/client.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/text.hpp"
#include "shared/names.hpp"

namespace penstock::shared {
namespace {

// What is down is tried again at every beat, and what is up is checked at every fourth.
constexpr Duration beat_interval = std::chrono::milliseconds(200);
constexpr unsigned beats_per_check = 4;

}  // namespace

Client::Client(net::Loop& loop, Status& status, User user, std::function<void()> on_beat)
    : loop_(loop),
      status_(status),
      user_(user),
      on_beat_(std::move(on_beat)),
      owners_(is_cluster() ? redis::slot_count : 1),
      secret_(status,
              [this](WallTime time) {
                note_time(time);
                assess();
              }),
      next_beat_(loop, [this] { beat(); }) {}

void Client::connect() {
  const StoreSettings& store = status_.settings;
  is_connecting_ = true;
  loop_.handle_event([&] {
    next_beat_.set(beat_interval);
    if (store.layout == StoreSettings::Layout::single) return on_ranges({{0, 0, store.primary}});
    discovery_.emplace(loop_, store, static_cast<redis::Discovery::Owner&>(*this)).ask();
  });
  // One worker's wait for a store that is down is enough.
  loop_.run_until(
      [this] { return condition_ != Condition::starting || rejection_ || !status_.is_up(); });
  is_connecting_ = false;
  if (rejection_) throw std::runtime_error("cannot use the store: " + rejection_->reason);
}

// Routing

bool Client::can_reach(unsigned slot) const {
  return secret_.is_known() && owners_[slot] != nullptr && !owners_[slot]->trouble();
}

void Client::send(Call& call) {
  call.detours = 0;
  call.is_asking = false;
  if (owners_[call.slot] == nullptr) return call.on_failure(Call::Failure::not_run);
  owners_[call.slot]->send(call);
}

// The reply reads "MOVED 3999 10.0.0.7:6379", or has ASK for a slot that is still moving.
void Client::redirect(Call& call, Primary& from, std::string_view reply) {
  call.is_asking = take_until(reply, ' ') == "ASK";
  take_until(reply, ' ');
  const std::size_t colon = reply.rfind(':');
  const auto port = parse_number<std::uint16_t>(reply.substr(colon + 1));
  if (!port) return call.on_failure(Call::Failure::not_run);
  const std::string_view host = colon == 0 ? from.address().host : reply.substr(0, colon);
  Primary& server = server_for(redis::node_at(status_.settings, host, *port));
  if (!call.is_asking) {
    owners_[call.slot] = &server;
    discovery_->ask();
  }
  server.send(call);
}

void Client::on_ranges(const std::vector<redis::Range>& ranges) {
  std::ranges::fill(owners_, nullptr);
  primaries_.clear();
  for (const redis::Range& range : ranges) {
    Primary* const server = &server_for(range.node);
    std::fill(owners_.begin() + range.first, owners_.begin() + range.last + 1, server);
    if (std::ranges::count(primaries_, server) == 0) primaries_.push_back(server);
  }
  if (std::exchange(ranges_, ranges) != ranges) {
    for (Primary* server : primaries_) name_secret_copy(*server);
  }
  assess();
}

// The primaries that are known may well go on working.
void Client::on_no_ranges(const redis::Trouble& trouble) {
  if (primaries_.empty()) report(trouble);
}

Primary& Client::server_for(const redis::Node& node) {
  for (const auto& server : servers_) {
    if (server->address() == node.server) return *server;
  }
  servers_.push_back(
      std::make_unique<Primary>(loop_, status_, node, static_cast<Primary::Owner&>(*this)));
  servers_.back()->copy_name = secret_copy_name(status_.settings.prefix, 0);
  return *servers_.back();
}

void Client::name_secret_copy(Primary& server) {
  // So many names reach every slot.
  constexpr unsigned most_tries = 110'000;
  for (unsigned number = 0; is_cluster() && number < most_tries; ++number) {
    server.copy_name = secret_copy_name(status_.settings.prefix, number);
    if (owners_[slot_of(server.copy_name)] == &server) return;
  }
}

// Keeping watch

void Client::on_server_changed() {
  check_secret();
  assess();
}

void Client::assess() {
  for (const Primary* server : primaries_) {
    if (server->trouble()) return report(*server->trouble());
  }
  if (primaries_.empty()) return;
  if (std::ranges::find(owners_, nullptr) != owners_.end()) {
    return report({"some of the Cluster's slots have no node"});
  }
  if (is_up() || !secret_.is_known() || !std::ranges::all_of(primaries_, &Primary::is_ready))
    return;
  const bool was_down = std::exchange(condition_, Condition::up) == Condition::down;
  if (was_down && user_ == User::worker) status_.note_recovery();
  on_beat_();
}

void Client::report(const redis::Trouble& trouble) {
  if (is_connecting_ && trouble.is_rejection) {
    rejection_ = trouble;
    return;
  }
  const bool is_new = std::exchange(condition_, Condition::down) != Condition::down;
  if (user_ == User::worker) status_.note_trouble(trouble, is_new);
}

void Client::beat() {
  next_beat_.set(beat_interval);
  std::erase_if(servers_, [this](const auto& server) {
    return std::ranges::count(primaries_, server.get()) == 0 && server->is_idle() &&
           std::ranges::count(owners_, server.get()) == 0;
  });
  for (const auto& server : servers_) server->reconnect_if_closed();
  const bool is_check_due = ++beats_ % beats_per_check == 0;
  if (is_check_due) std::ranges::for_each(primaries_, &Primary::probe);
  if (is_check_due || !secret_.is_known()) check_secret();
  if (discovery_ && !is_up() && is_misguided()) {
    discovery_->ask_another();
  } else if (discovery_ && (is_check_due || !is_up())) {
    discovery_->ask();
  }
  on_beat_();
}

// A primary that has only just been named is given its time to connect.
bool Client::is_misguided() const {
  return std::ranges::find(owners_, nullptr) != owners_.end() ||
         std::ranges::any_of(primaries_, [](Primary* each) { return each->trouble().has_value(); });
}

void Client::check_secret() {
  // What a primary has yet to answer with may be all that is left of the secret.
  const auto is_starting = [](Primary* each) { return !each->is_ready() && !each->trouble(); };
  if (!secret_.is_heard_of() && std::ranges::any_of(primaries_, is_starting)) return;
  const Primary* const home = owners_[secret_.slot];
  if (home == nullptr || home->trouble()) {
    secret_.make_do_with_copy();
  } else if (home->is_ready() && secret_.begin_call()) {
    send(secret_);
  }
}

}  // namespace penstock::shared
