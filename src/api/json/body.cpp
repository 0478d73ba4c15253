#include "api/json/body.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <span>
#include <unordered_map>

namespace hearth::api {
namespace {

// Up to this many keys, comparing each with the others is quicker than a table.
constexpr size_t kFewKeys = 16;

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

// Builds the value from the parser's events. The library's own builder searches an object for each key that it adds,
// and copies all that the object holds whenever it grows.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool start_array(size_t /*size*/) override { return open(); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool key(std::string& name) override {
    keys_.push_back(name);
    return true;
  }

  bool end_array() override {
    const auto items = innermost();
    return close(Json::array_t(std::make_move_iterator(items.begin()), std::make_move_iterator(items.end())));
  }

  bool end_object() override {
    const auto values = innermost();
    const auto keys = std::span(keys_).last(values.size());
    Json::object_t object;
    object.reserve(keys.size());
    std::unordered_map<std::string_view, Json*> seen;
    for (size_t i = 0; i < keys.size(); ++i) {
      if (keys.size() <= kFewKeys) {
        object[keys[i]] = std::move(values[i]);
      } else {
        Json*& member = seen[keys[i]];
        if (member == nullptr) member = &object.emplace_back(keys[i], nullptr).second;
        *member = std::move(values[i]);
      }
    }
    keys_.resize(keys_.size() - keys.size());
    return close(std::move(object));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    // Without the library's code in front, and without the quoted text, which may be long or not UTF-8.
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    problem = fmt::format("the body is not valid JSON: {:.200}", cause.substr(0, cause.find("; last read")));
    return false;
  }

  Json take() { return std::move(values_.front()); }

  std::string problem;

 private:
  bool add(Json value) {
    values_.push_back(std::move(value));
    if (++count_ > kMostJsonValues) problem = fmt::format("the body holds more than {} JSON values", kMostJsonValues);
    return problem.empty();
  }

  bool open() {
    starts_.push_back(values_.size());
    if (starts_.size() > chat::kMaxJsonDepth)
      problem = fmt::format("the body nests deeper than {} levels", chat::kMaxJsonDepth);
    return problem.empty();
  }

  std::span<Json> innermost() { return std::span(values_).subspan(starts_.back()); }

  bool close(Json container) {
    values_.resize(starts_.back());
    starts_.pop_back();
    return add(std::move(container));
  }

  // What the open arrays and objects hold so far, the innermost last.
  std::vector<Json> values_;
  std::vector<std::string> keys_;
  std::vector<size_t> starts_;  // in values_
  size_t count_ = 0;
};

}  // namespace

Result<Json, Refusal> parse_body(std::string body) {
  if (body.starts_with("\xFF\xFE") || body.starts_with("\xFE\xFF")) return bad_body("the body is UTF-16; send UTF-8");
  mend_surrogates(body);
  Builder builder;
  if (!Json::sax_parse(body, &builder)) return bad_body(std::move(builder.problem));
  Json json = builder.take();
  if (!json.is_object()) return bad_body("the body must be a JSON object");
  return json;
}

}  // namespace hearth::api
