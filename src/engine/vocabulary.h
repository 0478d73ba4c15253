// The model's tokeniser. Safe from any thread.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/hash.h"
#include "base/tokens.h"

struct llama_vocab;

namespace hearth::engine {

// Twice the longest context of any Qwen. No prompt may be longer, which bounds the work of refusing one.
inline constexpr size_t kMostTokens = size_t{1} << 21;
// In bytes: sixteen a token in the longest context of any Qwen. Runs of spaces are slow to tokenise and give few
// tokens, so kMostTokens alone would not make their refusal quick.
inline constexpr size_t kMostText = size_t{16} << 20;

// The tokens of a model that was trained to fill in the middle of a file.
struct InfillMarkers {
  Token prefix;
  Token suffix;
  Token middle;
  std::optional<Token> repository;  // these two introduce other files
  std::optional<Token> file;
};

// Text to tokens and back. Must not outlive its model.
//
// A marker is a token such as <|im_end|> or </think>, which the tokeniser matches whole, ahead of other text.
class Vocabulary {
 public:
  Vocabulary(const llama_vocab* vocab, std::string_view pre_tokenizer);

  // Appends the tokens of `text`, in which markers stay ordinary text. Stops soon after `out` passes kMostTokens.
  // SentencePiece may put a space before a text, but not before one that `continues` another.
  void encode(std::string_view text, Tokens& out, bool continues = false) const;

  // The bytes of a token, which may be part of a character. An image's first cell has a name, and the others nothing.
  std::string_view piece(Token token) const {
    return !is_cell(token) ? std::string_view(pieces_[token]) : (token & kCellBegins) != 0 ? "[image]" : "";
  }
  // The tokens whose bytes begin with this one.
  TokenSpan starting_with(unsigned char byte) const { return by_first_byte_[byte]; }
  std::optional<Token> byte_token(unsigned char byte) const { return byte_tokens_[byte]; }
  // Markers included. It need not be valid UTF-8.
  std::string text_of(TokenSpan tokens) const;
  std::optional<Token> marker(std::string_view text) const;
  // The length of the longest marker at the start of `text`, or zero.
  size_t marker_at(std::string_view text) const;
  bool ends_with_marker(std::string_view text) const;
  // The bytes with which a marker can begin.
  const std::string& marker_starts() const { return marker_starts_; }

  // Whether the token ends a generation.
  bool is_eog(Token token) const;
  Token eos() const;
  // The token that must open every prompt, if the model has one.
  std::optional<Token> bos() const;
  // As a chat template prints the tokens that open and end a text. Empty where the model has none.
  std::string_view bos_text() const;
  std::string_view eos_text() const;
  std::optional<InfillMarkers> infill_markers() const;
  size_t size() const { return pieces_.size(); }
  bool has(int64_t id) const { return id >= 0 && id < std::ssize(pieces_); }
  // Equal for two models only when they tokenise alike.
  Hash fingerprint() const { return fingerprint_; }

  const llama_vocab* handle() const { return vocab_; }

 private:
  void encode_run(std::string_view text, Tokens& out, bool continues) const;

  const llama_vocab* vocab_;
  size_t longest_word_;  // in bytes; a longer one is tokenised in parts
  std::vector<std::string> pieces_;
  Tokens by_first_byte_[256];
  std::optional<Token> byte_tokens_[256];
  std::unordered_map<std::string_view, Token> markers_;
  std::vector<size_t> marker_lengths_[256];  // by first byte, longest first
  std::string marker_starts_;
  size_t longest_marker_ = 0;
  Hash fingerprint_;
};

}  // namespace hearth::engine
