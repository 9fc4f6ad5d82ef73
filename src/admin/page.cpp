#include <format>

#include "admin/handlers.hpp"
#include "admin/page_text.hpp"
#include "base/digest.hpp"

namespace penstock::admin {
namespace {

std::string_view between(std::string_view opening, std::string_view closing) {
  const std::size_t start = page_text.find(opening) + opening.size();
  return page_text.substr(start, page_text.find(closing, start) - start);
}

// The browser runs the page's own script and nothing else, whatever a name or a key contains.
std::string security_policy() {
  return std::format(
      "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; img-src data:; "
      "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
      sha256_base64(between(R"(<script type="module">)", "</script>")),
      sha256_base64(between("<style>", "</style>")));
}

}  // namespace

void serve_page(AdminRequest& request, unsigned status) {
  static const std::string policy = security_policy();
  request.add_field("Content-Security-Policy", policy);
  request.answer(status, "text/html; charset=utf-8", page_text);
}

}  // namespace penstock::admin
