#include "api/dialects/rerank.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "api/dialects/common_fields.h"
#include "base/units.h"

namespace hearth::api {
namespace {

constexpr size_t kMostDocuments = 10'000;
constexpr size_t kLongestRankedText = kMiB;
// The query must leave a document this part of the model's length, and neighbouring pieces of a document share as much.
constexpr size_t kQuarter = 4;

std::string read_ranked_text(const Field& given, const std::vector<std::string>& fields) {
  std::string text;
  if (!given.required().is_object()) {
    text = given.text();
  } else if (fields.empty()) {
    text = given["text"].required().text();
  } else {
    for (const auto& [key, value] : given.members()) {
      if (std::ranges::count(fields, key) > 0) add_paragraph(text, json_text(value));
    }
  }
  if (text.size() > kLongestRankedText) given.reject("is longer than " + format_size(kLongestRankedText));
  return text;
}

// A document that does not fit beside the query is scored in overlapping pieces.
std::vector<TokenSpan> pieces_of(TokenSpan document, size_t room, size_t most) {
  std::vector<TokenSpan> pieces;
  for (size_t at = 0; pieces.size() < most; at += room - room / kQuarter) {
    pieces.push_back(document.subspan(at, std::min(room, document.size() - at)));
    if (at + room >= document.size()) break;
  }
  return pieces;
}

}  // namespace

Result<Json, Refusal> rerank(Document& document, const Encoding& work) {
  const auto& [encoder, model, wanted, tokens] = work;
  const Field body(document);
  const std::string query_text = read_ranked_text(body["query"], {});
  if (query_text.empty()) body["query"].reject("must not be empty");
  const std::vector<Field> given = body["documents"].required().items();
  if (given.size() > kMostDocuments) body["documents"].reject(fmt::format("may hold {} at most", kMostDocuments));
  const std::vector<std::string> fields = body["rank_fields"].strings();
  std::vector<std::string> texts;
  for (size_t i = 0; i < given.size() && !document.fault; ++i) texts.push_back(read_ranked_text(given[i], fields));
  const size_t top = body["top_n"].integer(1).value_or(INT64_MAX);
  const size_t most_tokens = body["max_tokens_per_doc"].integer(1).value_or(INT64_MAX);
  const size_t most_pieces = body["max_chunks_per_doc"].integer(1).value_or(INT64_MAX);
  const bool returns_documents = body["return_documents"].boolean().value_or(true);

  const Tokens query = document.fault ? Tokens() : encoder.text().of_query(query_text);
  const engine::Frame& frame = encoder.text().pair_frame();
  const size_t taken = frame.before.size() + query.size() + frame.between.size() + frame.after.size();
  const size_t length = encoder.most_tokens();
  if (taken >= length - length / kQuarter) {
    body["query"].reject(fmt::format("leaves a document less than a quarter of the model's {} tokens", length));
  }
  if (document.fault) return tl::unexpected(*document.fault);

  std::vector<double> scores(texts.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    Tokens whole = encoder.text().of_document(texts[i]);
    whole.resize(std::min(whole.size(), most_tokens));
    for (const TokenSpan piece : pieces_of(whole, length - taken, most_pieces)) {
      const auto score = wanted() ? encoder.rank(query, piece) : fail("the client has gone");
      if (!score) return tl::unexpected(Refusal{Refusal::Kind::unavailable, "", score.error().message});
      scores[i] = std::max(scores[i], *score);
      tokens += taken + piece.size();
    }
  }
  std::vector<size_t> order(texts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return scores[index]; });
  Json results = Json::array();
  for (const size_t index : std::span(order).first(std::min(top, order.size()))) {
    Json& result = results.emplace_back(Json{{"index", index}, {"relevance_score", scores[index]}});
    if (!returns_documents) continue;
    result["document"] = given[index].is_object() ? given[index].json() : Json::object();
    if (!result["document"].contains("text")) result["document"]["text"] = texts[index];
  }
  return Json{{"id", random_id("rerank_")},
              {"model", model},
              {"results", std::move(results)},
              {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}},
              {"meta", {{"tokens", {{"input_tokens", tokens}}}}}};
}

void add_rerank_detail(HttpResponse& error) {
  Json body = chat::parse_json(error.body);
  const Json message = body["error"]["message"];
  body.update({{"message", message}, {"detail", message}});
  error.body = dump(body);
}

}  // namespace hearth::api
