#include "cost/cost.hpp"

#include <array>
#include <format>
#include <utility>

#include "base/text.hpp"

namespace penstock::cost {
namespace {

using Prefix = std::pair<CostSource::Kind, std::string_view>;

constexpr auto prefixes =
    std::to_array<Prefix>({{CostSource::Kind::header, "header"}, {CostSource::Kind::json, "json"}});

}  // namespace

std::optional<CostSource> CostSource::parse(std::string_view text) {
  const std::string written = to_lower(trim(take_until(text, ':')));
  const auto* const prefix = std::ranges::find(prefixes, written, &Prefix::second);
  text = trim(text);
  if (prefix == prefixes.end() || text.empty()) return std::nullopt;
  const Kind kind = prefix->first;
  if (kind == Kind::header && !http::is_token(text)) return std::nullopt;
  return CostSource{kind, kind == Kind::json ? to_lower(text) : std::string(text)};
}

std::string CostSource::text() const {
  return std::format("{}:{}", std::ranges::find(prefixes, kind, &Prefix::first)->second, name);
}

void Cost::prepare_request(http::RequestHead& head) const {
  if (!std::ranges::contains(sources, CostSource::Kind::json, &CostSource::kind)) return;
  // Some codings cannot be undone, and a part of the body may lack the figure.
  head.fields.set("Accept-Encoding", "identity");
  head.fields.remove("Range");
}

}  // namespace penstock::cost
