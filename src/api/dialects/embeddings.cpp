#include "api/dialects/embeddings.h"

#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/base64.h"
#include "base/text.h"

namespace hearth::api {
namespace {

// As in OpenAI's API.
constexpr size_t kMostInputs = 2048;
// Beyond this many bytes for each token, a text is refused without the work of tokenising it.
constexpr size_t kMostBytesAToken = 64;

// Ids of another vocabulary would give a vector that looks right and means nothing. Only the model's marks tell.
Tokens read_ids(const Field& input, const engine::Encoder& encoder) {
  Tokens tokens;
  for (const Field& id : input.items())
    tokens.push_back(static_cast<Token>(id.required().integer(0, INT32_MAX).value_or(0)));
  const auto is_known = [&](Token token) { return std::cmp_less(token, encoder.vocabulary_size()); };
  if (tokens.empty() || (encoder.text().is_framed(tokens) && std::ranges::all_of(tokens, is_known))) return tokens;
  const engine::Frame& frame = encoder.text().frame();
  const std::string own =
      frame.before.empty() && frame.after.empty()
          ? "cannot be told from another model's"
          : fmt::format("are not this model's, which begin with {} and end with {}", frame.before, frame.after);
  input.reject(
      fmt::format("has token ids that {}. Send the text: in LangChain, give OpenAIEmbeddings "
                  "check_embedding_ctx_length=False",
                  own));
  return tokens;
}

// The start of a text that is too long, with the marks that close it.
Tokens truncated(std::string_view text, const engine::Encoder& encoder) {
  const size_t most = encoder.most_tokens();
  std::string start(text.substr(0, kMostBytesAToken * most));
  Tokens tokens = encoder.text().framed(take_utf8(start));
  const size_t closing = encoder.text().frame().after.size();
  if (tokens.size() > most) tokens.erase(tokens.begin() + most - closing, tokens.end() - closing);
  return tokens;
}

Tokens read_input(const Field& input, const engine::Encoder& encoder, bool truncates) {
  if (truncates && input.is_string() && !input.text().empty()) return truncated(input.text(), encoder);
  const size_t most = encoder.most_tokens();
  const std::string_view text = input.is_array() ? "" : input.required().text();
  const bool surely_long = text.size() > kMostBytesAToken * most;
  Tokens tokens = input.is_array() ? read_ids(input, encoder) : encoder.text().framed(surely_long ? "" : text);
  if (surely_long || tokens.size() > most) {
    input.reject(fmt::format("is longer than the model's {} tokens", most));
  } else if (tokens.empty() || (input.is_string() && text.empty())) {
    input.reject("must not be empty");
  }
  return tokens;
}

using Vectors = std::vector<std::vector<float>>;

Result<Vectors, Refusal> embed_all(Document& document, const char* key, bool truncates, const Encoding& work) {
  const Field body(document);
  const Field input = body[key].required();
  std::vector<Field> given = input.is_array() ? input.items() : std::vector<Field>();
  // A list of numbers is one input.
  if (given.empty() || !(given[0].is_string() || given[0].is_array())) given = {input};
  if (given.size() > kMostInputs) input.reject(fmt::format("may hold {} inputs at most", kMostInputs));
  const auto width = static_cast<int64_t>(work.encoder.width());
  const size_t size = body["dimensions"].integer(1, width).value_or(width);
  std::vector<Tokens> inputs;
  for (size_t i = 0; i < given.size() && !document.fault; ++i)
    inputs.push_back(read_input(given[i], work.encoder, truncates));
  if (document.fault) return tl::unexpected(*document.fault);

  Vectors vectors;
  for (const Tokens& one : inputs) {
    auto vector = work.wanted() ? work.encoder.embed(one, size) : fail("the client has gone");
    if (!vector) return tl::unexpected(Refusal{Refusal::Kind::unavailable, "", vector.error().message});
    vectors.push_back(std::move(*vector));
    work.tokens += one.size();
  }
  return vectors;
}

}  // namespace

Result<Json, Refusal> embed(Document& document, const Encoding& work) {
  const Field named = Field(document)["encoding_format"];
  const std::string_view format = named.string().value_or("float");
  if (format != "float" && format != "base64") named.reject("must be float or base64");
  const auto vectors = embed_all(document, "input", false, work);
  HEARTH_TRY(vectors);
  Json data = Json::array();
  for (const std::vector<float>& vector : *vectors) {
    const std::string_view bytes(reinterpret_cast<const char*>(vector.data()), vector.size() * sizeof(float));
    data.push_back({{"object", "embedding"},
                    {"index", data.size()},
                    {"embedding", format == "float" ? Json(vector) : Json(encode_base64(bytes))}});
  }
  return Json{{"object", "list"},
              {"data", std::move(data)},
              {"model", work.model},
              {"usage", {{"prompt_tokens", work.tokens}, {"total_tokens", work.tokens}}}};
}

Result<Json, Refusal> embed_for_ollama(Document& document, const Encoding& work) {
  const Field body(document);
  const bool truncates = body["truncate"].boolean().value_or(true);
  const bool is_older_form = body["prompt"] && !body["input"];
  auto vectors = embed_all(document, is_older_form ? "prompt" : "input", truncates, work);
  HEARTH_TRY(vectors);
  if (is_older_form) return Json{{"embedding", vectors->front()}};
  // This route promises a length of one for every model.
  for (std::vector<float>& vector : *vectors) {
    const double length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
    for (float& value : vector) value = length > 0 ? static_cast<float>(value / length) : 0;
  }
  return Json{{"model", work.model}, {"embeddings", *vectors}, {"prompt_eval_count", work.tokens}};
}

}  // namespace hearth::api
