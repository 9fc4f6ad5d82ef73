#include "redis/discovery.hpp"

#include <algorithm>
#include <boost/crc.hpp>
#include <format>

#include "base/text.hpp"

namespace penstock::redis {

using Layout = RedisSettings::Layout;

unsigned slot_of(std::string_view key) {
  if (key.ends_with('}')) {
    key.remove_suffix(1);
    key.remove_prefix(key.find('{') + 1);
  }
  boost::crc_optimal<16, 0x1021> xmodem;
  xmodem.process_bytes(key.data(), key.size());
  return xmodem.checksum() % slot_count;
}

Node node_at(const RedisSettings& settings, std::string_view host, std::uint16_t port) {
  Node node = settings.primary;
  const bool is_ipv6 = host.contains(':');
  node.server = {
      .host = std::string(host),
      .port = port,
      .authority = is_ipv6 ? std::format("[{}]:{}", host, port) : std::format("{}:{}", host, port)};
  return node;
}

void Discovery::refresh() {
  if (std::exchange(is_refreshing_, true)) return;
  failures_ = 0;
  error_ = {};
  if (connection_ && !connection_->is_closed()) return on_open();
  loop_.defer(try_next_);
}

void Discovery::refresh_from_next() {
  if (!is_refreshing_ && sources_.size() > 1) connection_.reset();
  refresh();
}

void Discovery::try_next() {
  connection_ = std::make_unique<RedisConnection>(loop_, settings_,
                                                  sources_[next_source_++ % sources_.size()],
                                                  static_cast<RedisConnection::Owner&>(*this));
  connection_->open();
}

void Discovery::on_open() {
  std::vector<std::string_view> command{"CLUSTER", "SLOTS"};
  if (settings_.layout == Layout::sentinel) {
    command = {"SENTINEL", "get-master-addr-by-name", settings_.master};
  }
  connection_->send(command, connection_->setup_timeout(), [this](const redisReply* reply) {
    if (reply != nullptr) on_reply(*reply);
  });
}

void Discovery::on_error(const RedisError& error) {
  if (!is_refreshing_) return;
  if (!error_.is_config_error) error_ = error;
  if (++failures_ < sources_.size()) return loop_.defer_to_next_turn(try_next_);
  is_refreshing_ = false;
  on_result_(std::unexpected(error_));
}

void Discovery::on_reply(const redisReply& reply) {
  if (is_error(reply)) return connection_->fail_with_reply(reply);
  const bool is_cluster = settings_.layout == Layout::cluster;
  const std::vector<SlotRange> ranges = is_cluster ? read_slots(reply) : read_primary(reply);
  if (ranges.empty() && is_cluster) return connection_->fail("its Cluster serves no slots");
  if (ranges.empty()) {
    return connection_->fail(std::format("it knows no master named \"{}\"", settings_.master),
                             true);
  }
  sources_.resize(settings_.seeds.size());
  for (const SlotRange& range : ranges) {
    if (is_cluster && !std::ranges::contains(sources_, range.node)) sources_.push_back(range.node);
  }
  is_refreshing_ = false;
  on_result_(ranges);
}

std::vector<SlotRange> Discovery::read_primary(const redisReply& reply) const {
  if (reply.elements != 2) return {};
  const auto port = parse_number<std::uint16_t>(text_of(*reply.element[1]));
  if (!port) return {};
  return {{0, 0, node_at(settings_, text_of(*reply.element[0]), *port)}};
}

// Each entry is the first slot, the last, the primary's [host, port, ...] and then its replicas'.
std::vector<SlotRange> Discovery::read_slots(const redisReply& reply) const {
  std::vector<SlotRange> ranges;
  for (const redisReply* entry : std::span(reply.element, reply.elements)) {
    if (entry->elements < 3 || entry->element[2]->elements < 2) return {};
    const auto first = entry->element[0]->integer;
    const auto last = entry->element[1]->integer;
    if (first < 0 || last < first || last >= slot_count) return {};
    // A node that does not know its own address means the one that it was reached at.
    std::string_view host = text_of(*entry->element[2]->element[0]);
    if (host.empty()) host = connection_->server().host;
    const auto port = static_cast<std::uint16_t>(entry->element[2]->element[1]->integer);
    ranges.push_back({static_cast<unsigned>(first), static_cast<unsigned>(last),
                      node_at(settings_, host, port)});
  }
  return ranges;
}

}  // namespace penstock::redis
