#include "engine/vocabulary.h"

#include <llama.h>

#include <cctype>

#include "base/check.h"
#include "base/text.h"

namespace hearth::engine {
namespace {

// libllama splits words by hand for Qwen3.5, but for many others with std::regex, which recurses on each character
// and overflows the stack on a long one.
constexpr size_t kLongestWord = 2048;

std::string read_piece(const llama_vocab* vocab, Token token) {
  std::string piece(15, '\0');
  const auto read = [&] { return llama_token_to_piece(vocab, token, piece.data(), piece.size(), 0, true); };
  const int32_t size = read();
  piece.resize(std::abs(size));
  if (size < 0) read();
  return piece;
}

// Some vocabularies list runs of spaces among their added tokens. Those are text.
bool is_marker(const llama_vocab* vocab, Token token, std::string_view piece) {
  const auto attributes = llama_vocab_get_attr(vocab, token);
  if (piece.size() < 2) return false;
  if ((attributes & LLAMA_TOKEN_ATTR_CONTROL) != 0) return true;
  return (attributes & LLAMA_TOKEN_ATTR_USER_DEFINED) != 0 && (piece[0] == '<' || piece[0] == '[');
}

// How much of `text` can be tokenised at once with no word longer than kLongestWord. A letter or a digit before
// white space is sure to end one.
size_t safe_length(std::string_view text) {
  const auto is_space = [&](size_t at) { return kSpaces.find(text[at]) != std::string_view::npos; };
  size_t word = 0;
  size_t gap = 0;  // the last space after something else, where a cut changes no token
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at] == ' ' && !is_space(at - 1)) gap = at;
    if (is_space(at) && std::isalnum(static_cast<unsigned char>(text[at - 1])) != 0) word = at;
    if (at - word >= kLongestWord && (text[at] & 0xC0) != 0x80) return gap > word ? gap : at;
  }
  return text.size();
}

}  // namespace

Vocabulary::Vocabulary(const llama_vocab* vocab, std::string_view pre_tokenizer)
    : vocab_(vocab), cuts_words_(llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_BPE && pre_tokenizer != "qwen35") {
  pieces_.resize(llama_vocab_n_tokens(vocab));
  Hasher hasher;
  hasher.add(pre_tokenizer);
  for (Token token = 0; token < std::ssize(pieces_); ++token) {
    const std::string& piece = pieces_[token] = read_piece(vocab, token);
    hasher.add(piece);
    if (!is_marker(vocab, token, piece)) continue;
    markers_.emplace(piece, token);
    auto& lengths = marker_lengths_[static_cast<unsigned char>(piece[0])];
    const auto at = std::ranges::lower_bound(lengths, piece.size(), std::greater());
    if (at == lengths.end() || *at != piece.size()) lengths.insert(at, piece.size());
  }
  fingerprint_ = hasher.digest();
}

void Vocabulary::encode_run(std::string_view text, Tokens& out) const {
  while (!text.empty()) {
    const std::string_view part = cuts_words_ ? text.substr(0, safe_length(text)) : text;
    const size_t at = out.size();
    // No token is shorter than a byte, but SentencePiece spells a space in three and may add one.
    out.resize(at + part.size() * (llama_vocab_type(vocab_) == LLAMA_VOCAB_TYPE_BPE ? 1 : 3) + 3);
    const int32_t count = llama_tokenize(vocab_, part.data(), part.size(), &out[at], out.size() - at, false, false);
    HEARTH_CHECK(count >= 0);
    out.resize(at + count);
    text.remove_prefix(part.size());
  }
}

void Vocabulary::encode(std::string_view text, Tokens& out) const {
  // libllama matches user-defined markers even when told not to parse special tokens, so each is cut in two.
  size_t start = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (marker_at(text.substr(i)) == 0) continue;
    while (i + 1 < text.size() && (text[i + 1] & 0xC0) == 0x80) ++i;
    encode_run(text.substr(start, i + 1 - start), out);
    start = i + 1;
  }
  encode_run(text.substr(start), out);
}

std::optional<Token> Vocabulary::marker(std::string_view text) const {
  const auto found = markers_.find(text);
  return found == markers_.end() ? std::nullopt : std::optional(found->second);
}

size_t Vocabulary::marker_at(std::string_view text) const {
  if (text.empty()) return 0;
  for (const size_t length : marker_lengths_[static_cast<unsigned char>(text[0])]) {
    if (length <= text.size() && markers_.contains(text.substr(0, length))) return length;
  }
  return 0;
}

bool Vocabulary::ends_reply(Token token) const { return llama_vocab_is_eog(vocab_, token); }

Token Vocabulary::end_of_reply() const { return llama_vocab_eos(vocab_); }

std::optional<Token> Vocabulary::opener() const {
  const Token token = llama_vocab_bos(vocab_);
  return llama_vocab_get_add_bos(vocab_) && token != LLAMA_TOKEN_NULL ? std::optional(token) : std::nullopt;
}

}  // namespace hearth::engine
