#include "models/io/json.h"

#include "base/json_shape.h"
#include "models/io/file.h"

namespace hearth::models {

Json parse_json(std::string_view text) {
  if (json_exceeds(text, kMaxJsonDepth)) return Json::value_t::discarded;
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
}

Result<Json> read_json_object(const std::filesystem::path& path) {
  const auto text = read_text(path);
  HEARTH_TRY(text);
  Json json = parse_json(*text);
  if (json.is_object()) return json;
  if (json_exceeds(*text, kMaxJsonDepth))
    return fail("{} is nested more than {} levels deep", path.string(), kMaxJsonDepth);
  return fail("{} is not a JSON object", path.string());
}

Result<Json> read_optional_json_object(const std::filesystem::path& path) {
  if (!is_file(path)) return Json::object();
  return read_json_object(path);
}

const Json& member(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : std::string(); }

std::optional<int64_t> count_of(const Json& value, int64_t limit) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() > static_cast<uint64_t>(limit)) return std::nullopt;
  return value.get<int64_t>();
}

std::string printable(std::string_view text) {
  std::string line(text.substr(0, 200));
  for (char& c : line) c = static_cast<unsigned char>(c) < ' ' ? '?' : c;
  return line;
}

}  // namespace hearth::models
