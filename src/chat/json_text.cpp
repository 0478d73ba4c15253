#include "chat/json_text.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "chat/exact_json.h"

namespace hearth::chat {
namespace {

void write(const Json& value, std::string& out) {
  if (value.is_string()) {
    out += '"' + escape_json(value.get_ref<const std::string&>()) + '"';
  } else if (value.is_number_float()) {
    // fmt picks the same digits as Python, and turns to an exponent at the same sizes.
    const std::string number = fmt::format("{}", value.get<double>());
    out += number.find_first_of(".e") == std::string::npos ? number + ".0" : number;
  } else if (value.is_structured()) {
    out += value.is_object() ? '{' : '[';
    for (auto item = value.begin(); item != value.end(); ++item) {
      if (item != value.begin()) out += ", ";
      if (value.is_object()) out += '"' + escape_json(item.key()) + "\": ";
      write(*item, out);
    }
    out += value.is_object() ? '}' : ']';
  } else {
    out += value.is_binary() ? digits_of(value) : value.dump();
  }
}

}  // namespace

std::string python_json(const Json& value) {
  std::string out;
  write(value, out);
  return out;
}

std::string python_str(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_null() || value.is_boolean()) return value.is_null() ? "None" : value == true ? "True" : "False";
  if (!value.is_array()) return python_json(value);
  std::string items;
  for (const Json& item : value) {
    items += fmt::format("{0}{1}{2}{1}", items.empty() ? "" : ", ", item.is_string() ? "'" : "", python_str(item));
  }
  return '[' + items + ']';
}

std::string escape_json(std::string_view text) {
  constexpr std::string_view kNamed = "\"\\\b\f\n\r\t";
  constexpr std::string_view kNames = "\"\\bfnrt";
  std::string out;
  out.reserve(text.size());
  for (const char c : text) {
    if (static_cast<unsigned char>(c) >= 0x20 && c != '"' && c != '\\') {
      out += c;
    } else if (const size_t named = kNamed.find(c); named != std::string_view::npos) {
      out += {'\\', kNames[named]};
    } else {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
    }
  }
  return out;
}

}  // namespace hearth::chat
