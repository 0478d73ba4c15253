#include "api/json/body.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "chat/exact_json.h"

namespace hearth::api {
namespace {

tl::unexpected<Refusal> bad_body(std::string message) {
  return tl::unexpected(Refusal{Refusal::Kind::invalid, "", std::move(message)});
}

// The code unit of a \uXXXX escape at `at`, or zero.
unsigned escaped_unit(const std::string& text, size_t at) {
  unsigned unit = 0;
  if (at + 6 > text.size() || text.compare(at, 2, "\\u") != 0) return 0;
  return std::from_chars(&text[at + 2], &text[at + 6], unit, 16).ptr == &text[at + 6] ? unit : 0;
}

void mend_surrogates(std::string& text) {
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    const unsigned unit = escaped_unit(text, at);
    if ((unit & 0xF800) != 0xD800) continue;
    if (unit < 0xDC00 && (escaped_unit(text, at + 6) & 0xFC00) == 0xDC00) {
      at += 6;
    } else {
      text.replace(at + 2, 4, "FFFD");
    }
  }
}

}  // namespace

Result<Json, Refusal> parse_body(std::string body) {
  if (body.starts_with("\xFF\xFE") || body.starts_with("\xFE\xFF")) return bad_body("the body is UTF-16; send UTF-8");
  mend_surrogates(body);
  auto json = chat::parse_exactly(body, kMostJsonValues);
  if (!json) return bad_body("the body " + json.error().message);
  if (!json->is_object()) return bad_body("the body must be a JSON object");
  return std::move(*json);
}

}  // namespace hearth::api
