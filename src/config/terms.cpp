#include "config/limits.hpp"

#include "base/text.hpp"
#include "config/common.hpp"

namespace penstock::config {
namespace {

using identity::KeySource;

void read_cost_source(Value value, cost::Cost& cost) {
  if (const auto source =
          cost::CostSource::parse(value.is_map() ? "" : value.text().value_or(""))) {
    cost.sources.push_back(*source);
  } else {
    value.expected(cost::CostSource::syntax);
  }
}

cost::Cost read_cost(Value value) {
  cost::Cost cost;
  const Map map = value.map_or_first({"reserve", "from"});
  map["reserve"].number(0, limit::max_units).into(cost.units);
  const Value from = map.require("from");
  if (from && from.items().empty()) from.error("the list is empty");
  for (const Value item : from.items()) read_cost_source(item, cost);
  std::ranges::stable_sort(cost.sources, {}, &cost::CostSource::kind);
  return cost;
}

admission::Condition read_condition(Value value) {
  const Map map = value.map({"methods", "header", "query"});
  admission::Condition condition{read_methods(map["methods"])};
  for (const auto& [name, key, glob] : map["header"].entries()) {
    read_header_name(key);
    condition.patterns.push_back({{KeySource::Kind::header, name}, glob.text().value_or("")});
  }
  for (const auto& [name, key, glob] : map["query"].entries()) {
    condition.patterns.push_back({{KeySource::Kind::query, name}, glob.text().value_or("")});
  }
  return condition;
}

std::shared_ptr<const admission::Statuses> read_statuses(Value value) {
  auto statuses = std::make_shared<admission::Statuses>();
  if (value.items().empty()) value.error("the list of statuses is empty");
  for (const auto& [item, text] : value.texts()) {
    const bool is_class = text.size() == 3 && to_lower(text).ends_with("xx");
    const std::size_t count = is_class ? 100 : 1;
    const std::size_t first =
        parse_number<std::uint16_t>(is_class ? text.substr(0, 1) : text).value_or(0) * count;
    if (first < 100 || first >= statuses->size()) {
      item.expected("a status such as 401, or a class such as 4xx");
      continue;
    }
    for (std::size_t status = first; status < first + count; ++status) statuses->set(status);
  }
  return statuses;
}

}  // namespace

void read_terms(const Map& map, const admission::Limit& limit, admission::Terms& terms) {
  if (map["cost"]) terms.cost = read_cost(map["cost"]);
  if (map["when"]) terms.when = read_condition(map["when"]);
  if (map["count_statuses"]) terms.count_statuses = read_statuses(map["count_statuses"]);

  if (limit.shape.algorithm == limit::Algorithm::concurrency) {
    map.forbid("count_statuses", "does not go with \"concurrency\"");
    if (terms.cost.is_reservation()) map["cost"].expected("a number, for a concurrency limit");
  }
}

}  // namespace penstock::config
