#include "handover/catalog.hpp"

#include <bit>

#include "handover/numbers.hpp"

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

void visit_claim(auto& claim, const auto& visit) {
  visit("key_high", claim.key.high);
  visit("key_low", claim.key.low);
  visit("quota", claim.rule.quota);
  visit("capacity", claim.rule.capacity);
  visit("cost", claim.cost);
  visit("max_wait", claim.max_wait);
  visit("ban", claim.ban);
  visit("provisional", claim.provisional);
  visit("dry_run", claim.dry_run);
  visit("privileged", claim.privileged);
  visit("keeper", claim.keeper);
  visit("fingerprint_high", claim.fingerprint.high);
  visit("fingerprint_low", claim.fingerprint.low);
  visit("processes_ahead", claim.processes_ahead);
  visit("lacked_room", claim.lacked_room);
  visit("banned", claim.banned);
  visit("charged", claim.charged);
  visit("wait", claim.wait);
  visit("used", claim.standing.used);
  visit("remaining", claim.standing.remaining);
  visit("reset", claim.standing.reset);
  visit("window", claim.standing.window);
  visit("as_of_steady", claim.as_of.steady);
  visit("as_of_wall", claim.as_of.wall);
  visit("receipt", claim.receipt);
  visit("epoch", claim.epoch);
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

Catalog::Catalog(const limit::Registry& registry) {
  for (auto& counters : registry.all()) add(std::move(counters));
}

Catalog::Catalog(const json::array& limits, limit::Registry& registry) {
  for (const json::value& entry : limits) {
    limit::Shape shape;
    visit_shape(shape, reader_of(entry));
    const Digest secret{number_as<std::uint64_t>(entry.at("secret_high")),
                        number_as<std::uint64_t>(entry.at("secret_low"))};
    add(registry.open(std::string(entry.at("identity").as_string()), shape,
                      Digester(std::bit_cast<Digester::Secret>(secret))));
    limits_.back()->set_max_keys(number_as<std::size_t>(entry.at("max_keys")));
  }
}

void Catalog::add(std::shared_ptr<limit::Counters> counters) {
  numbers_[counters.get()] = limits_.size();
  limits_.push_back(std::move(counters));
}

json::array Catalog::to_json() const {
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

json::object Catalog::write(const limit::Claim& claim) const {
  json::object object{{"limit", numbers_.at(claim.counters)}};
  visit_claim(claim, writer_to(object));
  if (const limit::Calendar* const calendar = claim.rule.calendar) {
    object["calendar"] = {{"unit", to_number(calendar->unit())},
                          {"zone", calendar->zone()},
                          {"reset_day", calendar->reset_day()}};
  }
  return object;
}

json::array Catalog::write(std::span<const limit::Claim> claims) const {
  json::array array;
  for (const limit::Claim& claim : claims) array.push_back(write(claim));
  return array;
}

limit::Claim Catalog::read(const json::value& claim) {
  limit::Claim result{.counters = limits_.at(number_as<std::size_t>(claim.at("limit"))).get()};
  result.rule.shape = result.counters->shape();
  visit_claim(result, reader_of(claim));
  if (const json::value* const calendar = claim.as_object().if_contains("calendar")) {
    const auto unit = number_as<limit::Calendar::Unit>(calendar->at("unit"));
    const std::string zone(calendar->at("zone").as_string());
    const int day = number_as<int>(calendar->at("reset_day"));
    result.rule.calendar =
        &calendars_.try_emplace({unit, zone, day}, unit, zone, day).first->second;
  }
  return result;
}

void Catalog::read_answer(const json::value& answer, limit::Claim& claim) {
  visit_claim(claim, reader_of(answer));
}

}  // namespace penstock::handover
