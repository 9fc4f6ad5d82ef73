#include "redis/discovery.hpp"

#include <hiredis.h>

#include <algorithm>
#include <format>

#include "base/text.hpp"

namespace penstock::redis {

using Layout = RedisSettings::Layout;

Node node_at(const RedisSettings& store, std::string_view host, std::uint16_t port) {
  Node node = store.primary;
  const bool is_ipv6 = host.contains(':');
  node.server = {
      .host = std::string(host),
      .port = port,
      .authority = is_ipv6 ? std::format("[{}]:{}", host, port) : std::format("{}:{}", host, port)};
  return node;
}

Discovery::Discovery(net::Loop& loop, const RedisSettings& store, Discovery::Owner& owner)
    : loop_(loop), store_(store), owner_(owner), sources_(store.seeds) {}

void Discovery::ask() {
  if (std::exchange(is_asking_, true)) return;
  failures_ = 0;
  trouble_ = {};
  if (session_ && !session_->is_closed()) return on_open();
  loop_.defer(try_next_);
}

void Discovery::ask_another() {
  if (!is_asking_ && sources_.size() > 1) session_.reset();
  ask();
}

void Discovery::try_next() {
  session_ = std::make_unique<Session>(loop_, store_, sources_[turn_++ % sources_.size()],
                                       static_cast<Session::Owner&>(*this));
  session_->open();
}

void Discovery::on_open() {
  std::vector<std::string_view> command{"CLUSTER", "SLOTS"};
  if (store_.layout == Layout::sentinel) {
    command = {"SENTINEL", "get-master-addr-by-name", store_.master};
  }
  session_->send(command, session_->setup_timeout(), [this](const redisReply* reply) {
    if (reply != nullptr) on_answer(*reply);
  });
}

void Discovery::on_trouble(const Trouble& trouble) {
  if (!is_asking_) return;
  if (!trouble_.is_rejection) trouble_ = trouble;
  if (++failures_ < sources_.size()) return loop_.defer_to_next_turn(try_next_);
  is_asking_ = false;
  owner_.on_no_ranges(trouble_);
}

void Discovery::on_answer(const redisReply& reply) {
  if (is_error(reply)) return session_->fail_on(reply);
  const bool is_cluster = store_.layout == Layout::cluster;
  const std::vector<Range> ranges = is_cluster ? read_slots(reply) : read_primary(reply);
  if (ranges.empty() && is_cluster) return session_->fail("its Cluster serves no slots");
  if (ranges.empty()) {
    return session_->fail(std::format("it knows no master named \"{}\"", store_.master), true);
  }
  sources_.resize(store_.seeds.size());
  for (const Range& range : ranges) {
    if (is_cluster && std::ranges::count(sources_, range.node) == 0) sources_.push_back(range.node);
  }
  is_asking_ = false;
  owner_.on_ranges(ranges);
}

std::vector<Range> Discovery::read_primary(const redisReply& reply) const {
  if (reply.elements != 2) return {};
  const auto port = parse_number<std::uint16_t>(text_of(*reply.element[1]));
  if (!port) return {};
  return {{0, 0, node_at(store_, text_of(*reply.element[0]), *port)}};
}

// Each entry is the first slot, the last, the primary's [host, port, ...] and then its replicas'.
std::vector<Range> Discovery::read_slots(const redisReply& reply) const {
  std::vector<Range> ranges;
  for (const redisReply* entry : std::span(reply.element, reply.elements)) {
    if (entry->elements < 3 || entry->element[2]->elements < 2) return {};
    const auto first = entry->element[0]->integer;
    const auto last = entry->element[1]->integer;
    if (first < 0 || last < first || last >= slot_count) return {};
    // A node that does not know its own address means the one that it was reached at.
    std::string_view host = text_of(*entry->element[2]->element[0]);
    if (host.empty()) host = session_->server().host;
    const auto port = static_cast<std::uint16_t>(entry->element[2]->element[1]->integer);
    ranges.push_back(
        {static_cast<unsigned>(first), static_cast<unsigned>(last), node_at(store_, host, port)});
  }
  return ranges;
}

}  // namespace penstock::redis
