// Turns an array or an object, as a model writes it, into JSON a byte at a time. Plain values, for any thread.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hearth::chat {

// Stands on both sides of a string in Notation::gemma.
inline constexpr std::string_view kGemmaQuote = "<|\"|>";

// Each allows Python's strings and constants, raw control characters in a string, and a comma before a closing bracket.
enum class Notation {
  json,
  python,  // keyword arguments: (path="a", lines=[1, 2])
  gemma,   // {path:<|"|>a<|"|>,lines:[1,2]}
};

// Valid JSON comes out as it went in. It does not check the grammar, so the whole result must be parsed.
class JsonTranslator {
 public:
  explicit JsonTranslator(Notation notation) : notation_(notation) {}

  // The first byte is the opening bracket. Appends the JSON that is now certain. False if the byte cannot come here.
  bool take(char byte, std::string& json);
  // Each way in which the JSON may go on, in view of the bytes that are held back. None inside an octal or a \U
  // escape, whose character is not known before its last digit.
  std::vector<std::string> continuations() const;

  // The number of brackets that are open. Zero again once the value has ended.
  size_t depth() const { return open_.size(); }
  bool in_string() const { return quote_ != Quote::none; }

 private:
  enum class Quote { none, opening, single, triple, marker };

  bool step(char byte, std::string& json);
  bool take_structure(char byte, std::string& json);
  bool take_key(char byte, std::string& json);
  bool take_quote_marker(std::string& json);
  bool take_string(char byte, std::string& json);
  bool take_escape(char byte, std::string& json);
  void end_key(size_t length, std::string& json);
  void end_word(std::string& json);

  Notation notation_;
  std::string open_;  // brackets
  bool in_key_ = false;
  Quote quote_ = Quote::none;
  char quote_byte_ = '"';

  // What is held back.
  std::string comma_;   // with the white space after it
  std::string word_;    // a number, a constant or a bare key
  std::string escape_;  // from its backslash
  size_t quotes_ = 0;   // in a row, which may be three
  std::string marker_;  // the start of kGemmaQuote
};

}  // namespace hearth::chat
