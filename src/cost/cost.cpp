#include "cost/cost.hpp"

#include <array>
#include <format>
#include <utility>

#include "base/text.hpp"

namespace penstock::cost {
namespace {

// By CostSource::Kind.
constexpr auto prefixes = std::to_array<std::string_view>({"header", "json"});

}  // namespace

std::optional<CostSource> CostSource::parse(std::string_view text) {
  const auto* const prefix = std::ranges::find(prefixes, to_lower(trim(take_until(text, ':'))));
  text = trim(text);
  if (prefix == prefixes.end() || text.empty()) return std::nullopt;
  const auto kind = static_cast<Kind>(prefix - prefixes.begin());
  if (kind == Kind::header && !http::is_token(text)) return std::nullopt;
  return CostSource{kind, kind == Kind::json ? to_lower(text) : std::string(text)};
}

std::string CostSource::text() const {
  return std::format("{}:{}", prefixes.at(std::to_underlying(kind)), name);
}

void Cost::prepare_request(http::RequestHead& head) const {
  if (!std::ranges::contains(sources, CostSource::Kind::json, &CostSource::kind)) return;
  // Some codings cannot be undone, and a part of the body may lack the figure.
  head.fields.set("Accept-Encoding", "identity");
  head.fields.remove("Range");
}

}  // namespace penstock::cost
