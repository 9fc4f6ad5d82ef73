#include "handover/limit_codec.hpp"

#include <bit>

#include "handover/numbers.hpp"
#include "limit/calendar.hpp"

namespace penstock::handover {
namespace {

namespace json = boost::json;

// Each lists its fields once, for writing and for reading.

void visit_shape(auto& shape, const auto& visit) {
  visit("algorithm", shape.algorithm);
  visit("follows_clock", shape.follows_clock);
  visit("cells", shape.cells);
  visit("period", shape.period);
}

// The names are those of format 1.
void visit_check(auto& check, const auto& visit) {
  visit("key_high", check.key.high);
  visit("key_low", check.key.low);
  visit("quota", check.rule.quota);
  visit("capacity", check.rule.capacity);
  visit("cost", check.cost);
  visit("max_wait", check.max_wait);
  visit("ban", check.ban);
  visit("provisional", check.provisional);
  visit("dry_run", check.dry_run);
  visit("privileged", check.never_overflows);
  visit("fingerprint_high", check.fingerprint.high);
  visit("fingerprint_low", check.fingerprint.low);
}

void visit_result(auto& entry, const auto& visit) {
  visit("key_high", entry.result.key.high);
  visit("key_low", entry.result.key.low);
  visit("keeper", entry.result.counted_by);
  visit("lacked_room", entry.result.lacked_room);
  visit("banned", entry.result.banned);
  visit("charged", entry.result.charged);
  visit("wait", entry.result.wait);
  visit("used", entry.result.usage.used);
  visit("remaining", entry.result.usage.remaining);
  visit("reset", entry.result.usage.reset);
  visit("window", entry.result.usage.window);
  visit("as_of_steady", entry.result.as_of.steady);
  visit("as_of_wall", entry.result.as_of.wall);
  visit("cost", entry.charge.cost);
  visit("provisional", entry.charge.provisional);
  visit("receipt", entry.charge.receipt);
  visit("epoch", entry.charge.epoch);
  visit("processes_ahead", entry.charge.processes_ahead);
}

auto writer_to(json::object& object) {
  return [&object](const char* name, const auto& field) { object[name] = to_number(field); };
}

auto reader_of(const json::value& object) {
  return [&object]<class Field>(const char* name, Field& field) {
    field = number_as<Field>(object.at(name));
  };
}

}  // namespace

LimitCodec::LimitCodec(const limit::Registry& registry) {
  for (auto& counters : registry.all()) add(std::move(counters));
}

LimitCodec::LimitCodec(const json::array& limits, limit::Registry& registry) {
  for (const json::value& entry : limits) {
    limit::Shape shape;
    visit_shape(shape, reader_of(entry));
    const Digest secret{number_as<std::uint64_t>(entry.at("secret_high")),
                        number_as<std::uint64_t>(entry.at("secret_low"))};
    add(registry.open(std::string(entry.at("identity").as_string()), shape,
                      Digester(std::bit_cast<Digester::Key>(secret))));
    limits_.back()->set_max_keys(number_as<std::size_t>(entry.at("max_keys")));
  }
}

void LimitCodec::add(std::shared_ptr<limit::Counters> counters) {
  indexes_[counters.get()] = limits_.size();
  limits_.push_back(std::move(counters));
}

json::array LimitCodec::to_json() const {
  json::array limits;
  for (const auto& counters : limits_) {
    const auto secret = std::bit_cast<Digest>(counters->digester().secret());
    json::object entry{{"identity", counters->identity()},
                       {"secret_high", to_number(secret.high)},
                       {"secret_low", to_number(secret.low)},
                       {"max_keys", counters->max_keys()}};
    visit_shape(counters->shape(), writer_to(entry));
    limits.push_back(std::move(entry));
  }
  return limits;
}

json::object LimitCodec::write(const limit::DecisionEntry& entry) const {
  json::object object{{"limit", indexes_.at(entry.check.counters)}};
  limit::CounterCheck applied = entry.check;
  applied.rule = entry.rule();
  applied.ban = entry.ban();
  visit_check(applied, writer_to(object));
  visit_result(entry, writer_to(object));
  if (const limit::Calendar* const calendar = entry.check.rule.calendar) {
    object["calendar"] = {{"unit", to_number(calendar->unit())},
                          {"zone", calendar->zone_name()},
                          {"reset_day", calendar->reset_day()}};
  }
  return object;
}

json::array LimitCodec::write(std::span<const limit::DecisionEntry> entries) const {
  json::array array;
  for (const limit::DecisionEntry& entry : entries) array.push_back(write(entry));
  return array;
}

limit::DecisionEntry LimitCodec::read(const json::value& written) const {
  limit::CounterCheck check{limits_.at(number_as<std::size_t>(written.at("limit"))).get()};
  check.rule.shape = check.counters->shape();
  check.is_shared = number_as<limit::CountedBy>(written.at("keeper")) != limit::CountedBy::node;
  visit_check(check, reader_of(written));
  if (const json::value* const calendar = written.as_object().if_contains("calendar")) {
    check.rule.calendar =
        &limit::Calendar::of(number_as<limit::Calendar::Unit>(calendar->at("unit")),
                             limit::find_time_zone(std::string(calendar->at("zone").as_string())),
                             number_as<int>(calendar->at("reset_day")));
  }
  limit::DecisionEntry entry(check);
  read_result(written, entry);
  return entry;
}

void LimitCodec::read_result(const json::value& answer, limit::DecisionEntry& entry) {
  visit_result(entry, reader_of(answer));
  entry.result.is_waived = number_as<limit::Units>(answer.at("quota")) != entry.check.rule.quota;
}

}  // namespace penstock::handover
