#include "chat/schema/json_translator.h"

#include <fmt/format.h>

#include <cctype>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.h"
#include "chat/json_text.h"

namespace hearth::chat {
namespace {

constexpr std::pair<std::string_view, std::string_view> kPythonWords[] = {
    {"True", "true"}, {"False", "false"}, {"None", "null"}};

bool is_among(char byte, std::string_view bytes) { return bytes.find(byte) != std::string_view::npos; }

// The JSON for a number or a constant. Unless it is `whole`, the start of a Python constant stands for all of it.
std::string json_word(std::string_view word, bool whole) {
  for (const auto& [python, json] : kPythonWords) {
    if (whole ? python == word : !word.empty() && python.starts_with(word)) return std::string(json);
  }
  return std::string(word);
}

bool is_scalar_word(std::string_view word) {
  const Json value = parse_json(json_word(word, true));
  return value.is_number() || value.is_boolean() || value.is_null();
}

std::string escaped_character(unsigned long character) {
  if (character <= 0xFFFF) return fmt::format("\\u{:04x}", character);
  const unsigned long above = character - 0x10000;
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + (above >> 10), 0xDC00 + (above & 0x3FF));
}

}  // namespace

bool JsonTranslator::take(char byte, std::string& json) {
  if (notation_ != Notation::gemma) return step(byte, json);
  marker_ += byte;
  if (marker_ == kGemmaQuote) return take_quote_marker(json);
  const std::string text = marker_.substr(0, marker_.size() - overlap(marker_, kGemmaQuote));
  marker_.erase(0, text.size());
  return std::ranges::all_of(text, [&](char one) { return step(one, json); });
}

bool JsonTranslator::step(char byte, std::string& json) {
  if (in_string()) return take_string(byte, json);
  return in_key_ ? take_key(byte, json) : take_structure(byte, json);
}

void JsonTranslator::end_word(std::string& json) {
  if (!word_.empty()) json += std::exchange(comma_, {}) + json_word(std::exchange(word_, {}), true);
}

bool JsonTranslator::take_structure(char byte, std::string& json) {
  if (std::isalnum(static_cast<unsigned char>(byte)) != 0 || is_among(byte, "+-.")) {
    word_ += byte;
    return true;
  }
  end_word(json);
  const bool python = notation_ == Notation::python;
  if (is_among(byte, kSpaces)) {
    (comma_.empty() ? json : comma_) += byte;
    return true;
  }
  if (is_among(byte, python ? "}])" : "}]")) {
    if (open_.empty()) return false;
    open_.pop_back();
    comma_.clear();
    json += byte != ')' ? byte : open_.empty() ? '}' : ']';
    return true;
  }
  json += std::exchange(comma_, {});
  if (byte == '"' || byte == '\'') {
    quote_ = python ? Quote::opening : Quote::single;
    quote_byte_ = byte;
    json += '"';
    return true;
  }
  if (byte == ',') {
    comma_ = ",";
  } else if (is_among(byte, python ? "{[(" : "{[")) {
    json += byte != '(' ? byte : open_.empty() ? '{' : '[';
    open_ += byte;
  } else {
    json += byte;
    return byte == ':';
  }
  in_key_ = python ? open_.size() == 1 : notation_ == Notation::gemma && open_.ends_with('{');
  return true;
}

// What follows the key in `word_`, after its colon, is the start of the value.
void JsonTranslator::end_key(size_t length, std::string& json) {
  json += fmt::format("{}\"{}\":", std::exchange(comma_, {}), escape_json(trim(word_.substr(0, length))));
  word_ = std::string(trim(std::string_view(word_).substr(std::min(length + 1, word_.size()))));
  in_key_ = false;
}

// A key of Gemma's may hold colons and brackets. It ends at the colon that a value follows.
bool JsonTranslator::take_key(char byte, std::string& json) {
  const bool python = notation_ == Notation::python;
  if (word_.empty() && (is_among(byte, kSpaces) || is_among(byte, python ? ")" : "}\""))) {
    in_key_ = is_among(byte, kSpaces);
    return take_structure(byte, json);
  }
  if (python && byte == '=' && !word_.empty()) {
    end_key(word_.size(), json);
    return true;
  }
  if (python && is_among(byte, "=,()\"'\n")) return false;
  if (const size_t colon = python || !is_among(byte, "{[\",}") ? std::string::npos : word_.rfind(':');
      colon != std::string::npos) {
    const std::string_view value = trim(std::string_view(word_).substr(colon + 1));
    if (is_among(byte, ",}") ? is_scalar_word(value) : value.empty()) {
      end_key(colon, json);
      return take_structure(byte, json);
    }
  }
  word_ += byte;
  return true;
}

bool JsonTranslator::take_quote_marker(std::string& json) {
  marker_.clear();
  if (in_key_ && !word_.empty()) {
    if (!trim_right(word_).ends_with(':')) return false;
    end_key(word_.rfind(':'), json);
  }
  if (quote_ == Quote::single || !word_.empty()) return false;
  in_key_ = false;
  json += std::exchange(comma_, {}) + '"';
  quote_ = in_string() ? Quote::none : Quote::marker;
  return true;
}

bool JsonTranslator::take_string(char byte, std::string& json) {
  if (!escape_.empty()) return take_escape(byte, json);
  if (quote_ != Quote::marker && byte == quote_byte_) {
    ++quotes_;
    if (quote_ == Quote::opening && quotes_ == 2) {
      quote_ = Quote::triple;
      quotes_ = 0;
    } else if (quote_ == Quote::single || quotes_ == 3) {
      quote_ = Quote::none;
      quotes_ = 0;
      json += '"';
    }
    return true;
  }
  const size_t quotes = std::exchange(quotes_, 0);
  if (quote_ == Quote::opening && quotes == 1) {
    quote_ = Quote::none;
    json += '"';
    return take_structure(byte, json);
  }
  if (quote_ == Quote::opening) quote_ = Quote::single;
  json += escape_json(std::string(quotes, quote_byte_));
  if (byte == '\\' && quote_ != Quote::marker) {
    escape_ = byte;
  } else {
    json += escape_json({&byte, 1});
  }
  return true;
}

bool JsonTranslator::take_escape(char byte, std::string& json) {
  const bool python = notation_ == Notation::python || quote_byte_ == '\'';
  const bool octal = byte >= '0' && byte <= '7';
  if (escape_.starts_with("\\U")) {
    if (std::isxdigit(static_cast<unsigned char>(byte)) == 0) return false;
    escape_ += byte;
    if (escape_.size() < 10) return true;
    const unsigned long character = std::stoul(std::exchange(escape_, {}).substr(2), nullptr, 16);
    json += escaped_character(character);
    return character <= 0x10FFFF;
  }
  if (escape_.size() > 1 && (!octal || escape_.size() == 4)) {
    json += escaped_character(std::stoul(std::exchange(escape_, {}).substr(1), nullptr, 8));
    return take_string(byte, json);
  }
  if (python && (octal || byte == 'U')) {
    escape_ += byte;
    return true;
  }
  escape_.clear();
  if (byte == '\'') {
    json += byte;
  } else if (!python || is_among(byte, "\"\\bfnrtu")) {
    json += {'\\', byte};
  } else if (is_among(byte, "xav")) {
    json += byte == 'x' ? "\\u00" : byte == 'a' ? "\\u0007" : "\\u000b";
  } else if (byte != '\n') {
    // Python keeps the backslash of an escape that it does not know.
    json += "\\\\" + escape_json({&byte, 1});
  }
  return true;
}

std::vector<std::string> JsonTranslator::continuations() const {
  std::vector<std::string> all;
  if (!marker_.empty()) {
    for (const bool is_marker : {true, false}) {
      JsonTranslator later = *this;
      later.marker_.clear();
      std::string json;
      const auto as_text = [&](char byte) { return later.step(byte, json); };
      if (is_marker ? !later.take_quote_marker(json) : !std::ranges::all_of(marker_, as_text)) continue;
      for (const std::string& more : later.continuations()) all.push_back(json + more);
    }
    return all;
  }
  if (quotes_ > 0) return {"\"", quote_ == Quote::triple ? escape_json(std::string(quotes_, quote_byte_)) : ""};
  if (escape_.size() > 1) return {};
  if (in_string()) return {escape_};
  if (!in_key_ || word_.empty()) return {comma_ + json_word(word_, false)};
  all.push_back(comma_ + '"' + escape_json(word_));
  if (const size_t colon = word_.rfind(':'); notation_ == Notation::gemma && colon != std::string::npos) {
    all.push_back(fmt::format("{}\"{}\":{}", comma_, escape_json(word_.substr(0, colon)),
                              json_word(word_.substr(colon + 1), false)));
  }
  return all;
}

}  // namespace hearth::chat
