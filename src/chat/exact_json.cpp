#include "chat/exact_json.h"

#include <nlohmann/json.hpp>
#include <span>
#include <unordered_map>

namespace hearth::chat {
namespace {

// Up to this many keys, comparing each with the others is quicker than a table.
constexpr size_t kFewKeys = 16;

// Builds the value from the parser's events. The library's own builder searches an object for each key that it adds,
// and copies all that the object holds whenever it grows.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  explicit Builder(size_t most_values) : most_values_(most_values) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& text) override {
    const bool is_integer = text.find_first_not_of("-0123456789") == std::string::npos;
    return add(is_integer ? Json::binary({text.begin(), text.end()}) : Json(value));
  }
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
    problem = fmt::format("is not valid JSON: {:.200}", cause.substr(0, cause.find("; last read")));
    return false;
  }

  Json take() { return std::move(values_.front()); }

  std::string problem;

 private:
  bool add(Json value) {
    values_.push_back(std::move(value));
    if (++count_ > most_values_) problem = fmt::format("holds more than {} JSON values", most_values_);
    return problem.empty();
  }

  bool open() {
    starts_.push_back(values_.size());
    if (starts_.size() > kMaxJsonDepth) problem = fmt::format("nests deeper than {} levels", kMaxJsonDepth);
    return problem.empty();
  }

  std::span<Json> innermost() { return std::span(values_).subspan(starts_.back()); }

  bool close(Json container) {
    values_.resize(starts_.back());
    starts_.pop_back();
    return add(std::move(container));
  }

  const size_t most_values_;
  // What the open arrays and objects hold so far, the innermost last.
  std::vector<Json> values_;
  std::vector<std::string> keys_;
  std::vector<size_t> starts_;  // in values_
  size_t count_ = 0;
};

void write_compact(const Json& value, std::string& out) {
  if (!value.is_structured()) {
    out += value.is_binary() ? digits_of(value) : value.dump(-1, ' ', false, Json::error_handler_t::replace);
    return;
  }
  out += value.is_object() ? '{' : '[';
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) out += ',';
    if (value.is_object()) {
      write_compact(item.key(), out);
      out += ':';
    }
    write_compact(*item, out);
  }
  out += value.is_object() ? '}' : ']';
}

}  // namespace

Result<Json> parse_exactly(std::string_view text, size_t most_values) {
  Builder builder(most_values);
  if (!Json::sax_parse(text, &builder)) return fail("{}", builder.problem);
  return builder.take();
}

Json parse_arguments(std::string_view text) {
  if (io::json_exceeds(text, kMaxJsonDepth, io::kMostMembers<Json>)) return Json::value_t::discarded;
  return parse_exactly(text).value_or(Json::value_t::discarded);
}

std::string digits_of(const Json& integer) { return {integer.get_binary().begin(), integer.get_binary().end()}; }

std::string compact_json(const Json& value) {
  std::string out;
  write_compact(value, out);
  return out;
}

}  // namespace hearth::chat
