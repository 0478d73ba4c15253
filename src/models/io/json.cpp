#include "models/io/json.h"

#include "io/file.h"
#include "io/json.h"
#include "io/paths.h"

namespace hearth::models {

Result<Json> read_json_object(const std::filesystem::path& path) {
  const auto text = io::read_text(path);
  HEARTH_TRY(text);
  Json json = io::parse_json<Json>(*text);
  if (json.is_object()) return json;
  if (io::json_exceeds(*text, io::kMostDepth<Json>))
    return fail("{} is nested more than {} levels deep", path.string(), io::kMostDepth<Json>);
  return fail("{} is not a JSON object", path.string());
}

Result<Json> read_optional_json_object(const std::filesystem::path& path) {
  if (!io::is_file(path)) return Json::object();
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
