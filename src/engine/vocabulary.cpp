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
// A cut within a word can change a token, so Qwen3.5's are left whole for as long as their memory is no matter.
constexpr size_t kLongestQwenWord = size_t{256} << 10;
// libllama takes up to a hundred bytes for each that it is given at once, and for some vocabularies quadratic time.
constexpr size_t kLongestPart = size_t{16} << 10;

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

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

// Whether the text begins with a character that is surely no white space. Beyond ASCII, Unicode's spaces all begin
// with the bytes C2, E1, E2 or E3 80.
bool starts_visible(std::string_view text) {
  if (text.empty()) return false;
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead > ' ' && lead < 0x7F;
  return lead > 0xC2 && lead != 0xE1 && lead != 0xE2 && !text.starts_with("\xE3\x80");
}

// How much of `text` to tokenise at once. A letter or a digit before white space is sure to end a word.
size_t safe_length(std::string_view text, size_t longest_word) {
  const auto is_space = [&](size_t at) { return kSpaces.find(text[at]) != std::string_view::npos; };
  const auto is_visible = [&](size_t at) { return starts_visible(text.substr(at)); };
  // Qwen3.5 also ends a word with its last line break, which is all that a text in Chinese may have.
  const bool lines_end_words = longest_word == kLongestQwenWord;
  size_t word = 0;
  size_t gap = 0;  // the last place where a cut changes no token
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at] == ' ' && !is_space(at - 1) && (is_visible(at - 1) || is_visible(at + 1))) gap = at;
    if (lines_end_words && text[at - 1] == '\n' && is_visible(at)) gap = at;
    if (is_space(at) && std::isalnum(static_cast<unsigned char>(text[at - 1])) != 0) gap = word = at;
    if (gap >= kLongestPart) return gap;
    if (at - word >= longest_word && !is_continuation(text[at])) return gap > word ? gap : at;
  }
  return text.size();
}

// Where to cut a marker that is to stay text. Punctuation after a letter, as in "</think>", begins a new word anyway,
// so a cut there changes no token. A marker without such a place is cut after its first character.
size_t cut_within(std::string_view marker) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  for (size_t at = 1; at < marker.size(); ++at) {
    if (is_letter(marker[at - 1]) && std::string_view("_|>]").find(marker[at]) != std::string_view::npos) return at;
  }
  size_t at = 1;
  while (at < marker.size() && is_continuation(marker[at])) ++at;
  return at;
}

size_t longest_word(const llama_vocab* vocab, std::string_view pre_tokenizer) {
  if (llama_vocab_type(vocab) != LLAMA_VOCAB_TYPE_BPE) return kLongestPart;
  return pre_tokenizer == "qwen35" ? kLongestQwenWord : kLongestWord;
}

void tokenize(const llama_vocab* vocab, std::string_view text, Tokens& out) {
  // No token is shorter than a byte, but SentencePiece spells a space in three and may add one.
  const size_t at = out.size();
  out.resize(at + text.size() * (llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_BPE ? 1 : 3) + 3);
  const int32_t count = llama_tokenize(vocab, text.data(), text.size(), &out[at], out.size() - at, false, false);
  HEARTH_CHECK(count >= 0);
  out.resize(at + count);
}

// SentencePiece may put a space before a text, so a later part of one goes behind a character that joins with none.
void tokenize_rest(const llama_vocab* vocab, std::string_view text, Tokens& out) {
  if (llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_BPE) return tokenize(vocab, text, out);
  Tokens lead;
  Tokens whole;
  tokenize(vocab, "\x01", lead);
  tokenize(vocab, '\x01' + std::string(text), whole);
  append(out, TokenSpan(whole).subspan(common_prefix(lead, whole)));
}

}  // namespace

Vocabulary::Vocabulary(const llama_vocab* vocab, std::string_view pre_tokenizer)
    : vocab_(vocab), longest_word_(longest_word(vocab, pre_tokenizer)) {
  pieces_.resize(llama_vocab_n_tokens(vocab));
  Hasher hasher;
  hasher.add(pre_tokenizer);
  for (Token token = 0; token < std::ssize(pieces_); ++token) {
    const std::string& piece = pieces_[token] = read_piece(vocab, token);
    hasher.add(piece);
    if (!piece.empty()) by_first_byte_[static_cast<unsigned char>(piece[0])].push_back(token);
    if (piece.size() == 1) byte_tokens_[static_cast<unsigned char>(piece[0])] = token;
    if (!is_marker(vocab, token, piece)) continue;
    markers_.emplace(piece, token);
    auto& lengths = marker_lengths_[static_cast<unsigned char>(piece[0])];
    if (lengths.empty()) marker_starts_ += piece[0];
    longest_marker_ = std::max(longest_marker_, piece.size());
    const auto at = std::ranges::lower_bound(lengths, piece.size(), std::greater());
    if (at == lengths.end() || *at != piece.size()) lengths.insert(at, piece.size());
  }
  fingerprint_ = hasher.digest();
}

void Vocabulary::encode_run(std::string_view text, Tokens& out, bool continues) const {
  for (size_t at = 0; at < text.size() && out.size() <= kMostTokens;) {
    const std::string_view part = text.substr(at, safe_length(text.substr(at), longest_word_));
    at == 0 && !continues ? tokenize(vocab_, part, out) : tokenize_rest(vocab_, part, out);
    at += part.size();
  }
}

void Vocabulary::encode(std::string_view text, Tokens& out, bool continues) const {
  // libllama matches user-defined markers even when told not to parse special tokens, so each is cut in two.
  size_t start = 0;
  for (size_t i = 0; i < text.size() && out.size() <= kMostTokens; ++i) {
    const size_t length = marker_at(text.substr(i));
    if (length == 0) continue;
    size_t cut = i + cut_within(text.substr(i, length));
    // Another marker that begins before the cut might end before it too.
    for (size_t inner = i + 1; inner < cut; ++inner) {
      if (!is_continuation(text[inner]) && marker_at(text.substr(inner)) > 0) cut = inner;
    }
    encode_run(text.substr(start, cut - start), out, continues || start > 0);
    start = cut;
    i = cut - 1;
  }
  encode_run(text.substr(start), out, continues || start > 0);
}

std::string Vocabulary::text_of(TokenSpan tokens) const {
  std::string text;
  for (const Token token : tokens) text += piece(token);
  return text;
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

bool Vocabulary::ends_with_marker(std::string_view text) const {
  for (size_t length = std::min(text.size(), longest_marker_); length > 0; --length) {
    const std::string_view end = text.substr(text.size() - length);
    if (!marker_lengths_[static_cast<unsigned char>(end[0])].empty() && markers_.contains(end)) return true;
  }
  return false;
}

std::string_view Vocabulary::bos_text() const {
  // Where a file names none, libllama falls back on an id that may be an ordinary token.
  const Token token = llama_vocab_bos(vocab_);
  return token == LLAMA_TOKEN_NULL || !marker(piece(token)) ? "" : piece(token);
}

std::string_view Vocabulary::eos_text() const { return eos() == LLAMA_TOKEN_NULL ? "" : piece(eos()); }

bool Vocabulary::is_eog(Token token) const { return llama_vocab_is_eog(vocab_, token); }

std::optional<InfillMarkers> Vocabulary::infill_markers() const {
  const auto known = [](Token token) { return token == LLAMA_TOKEN_NULL ? std::nullopt : std::optional(token); };
  const InfillMarkers markers{llama_vocab_fim_pre(vocab_), llama_vocab_fim_suf(vocab_), llama_vocab_fim_mid(vocab_),
                              known(llama_vocab_fim_rep(vocab_)), known(llama_vocab_fim_sep(vocab_))};
  return known(markers.prefix) && known(markers.suffix) && known(markers.middle) ? std::optional(markers)
                                                                                 : std::nullopt;
}

Token Vocabulary::eos() const { return llama_vocab_eos(vocab_); }

std::optional<Token> Vocabulary::bos() const {
  const Token token = llama_vocab_bos(vocab_);
  return llama_vocab_get_add_bos(vocab_) && token != LLAMA_TOKEN_NULL ? std::optional(token) : std::nullopt;
}

}  // namespace hearth::engine
