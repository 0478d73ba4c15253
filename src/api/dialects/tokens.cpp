#include "api/dialects/tokens.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/units.h"
#include "chat/markup.h"

namespace hearth::api {
namespace {

// A piece that is no whole UTF-8 is given as its bytes.
Json piece_json(std::string_view piece) {
  std::string rest(piece);
  return take_utf8(rest) == piece ? Json(piece) : Json(std::vector<uint8_t>(piece.begin(), piece.end()));
}

}  // namespace

Result<Json, Refusal> tokenize(Document& document, const engine::Vocabulary& vocabulary) {
  const Field body(document);
  const Field content = body["content"].required();
  const bool with_markers = body["parse_special"].boolean().value_or(true);
  const bool with_pieces = body["with_pieces"].boolean().value_or(false);
  if (content.text().size() > engine::kMostText) content.reject("is over " + format_size(engine::kMostText));
  if (document.fault) return tl::unexpected(*document.fault);
  Tokens tokens;
  if (const auto bos = vocabulary.bos(); body["add_special"].boolean().value_or(false) && bos) tokens.push_back(*bos);
  chat::Markup markup;
  append(tokens, (with_markers ? markup.trusted(content.text()) : markup.untrusted(content.text())).encode(vocabulary));
  if (tokens.size() > engine::kMostTokens) content.reject(fmt::format("has over {} tokens", engine::kMostTokens));
  if (document.fault) return tl::unexpected(*document.fault);

  Json list = Json::array();
  for (const Token token : tokens) {
    list.push_back(with_pieces ? Json{{"id", token}, {"piece", piece_json(vocabulary.piece(token))}} : Json(token));
  }
  return Json{{"tokens", std::move(list)}};
}

Result<Json, Refusal> detokenize(Document& document, const engine::Vocabulary& vocabulary) {
  Tokens tokens;
  const auto last = static_cast<int64_t>(vocabulary.size()) - 1;
  for (const Field& id : Field(document)["tokens"].required().items()) {
    tokens.push_back(static_cast<Token>(id.required().integer(0, last).value_or(0)));
  }
  if (document.fault) return tl::unexpected(*document.fault);
  return Json{{"content", vocabulary.text_of(tokens)}};
}

}  // namespace hearth::api
