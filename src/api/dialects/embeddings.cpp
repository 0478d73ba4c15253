#include "api/dialects/embeddings.h"

#include <nlohmann/json.hpp>

#include "base/base64.h"

namespace hearth::api {
namespace {

// As in OpenAI's API.
constexpr size_t kMostInputs = 2048;

Tokens read_input(const Field& input, const engine::Embedder& embedder) {
  std::optional<Tokens> tokens = input.is_array() ? Tokens() : embedder.tokenize(input.required().text());
  for (const Field& id : input.is_array() ? input.items() : std::vector<Field>()) {
    tokens->push_back(
        static_cast<Token>(id.required().integer(0, static_cast<int64_t>(embedder.vocabulary_size()) - 1).value_or(0)));
  }
  if (!tokens || tokens->size() > embedder.most_tokens()) {
    input.reject(fmt::format("is longer than the model's {} tokens", embedder.most_tokens()));
  } else if (tokens->empty() || (input.is_string() && input.text().empty())) {
    input.reject("must not be empty");
  }
  return std::move(tokens).value_or(Tokens());
}

}  // namespace

Result<Json, Refusal> embed(Document& document, engine::Embedder& embedder, const std::string& model,
                            const std::function<bool()>& wanted, size_t& tokens) {
  const Field body(document);
  const Field input = body["input"].required();
  std::vector<Field> given = input.is_array() ? input.items() : std::vector<Field>();
  // A list of numbers is one input.
  if (given.empty() || !(given[0].is_string() || given[0].is_array())) given = {input};
  if (given.size() > kMostInputs) input.reject(fmt::format("may hold {} inputs at most", kMostInputs));
  const auto width = static_cast<int64_t>(embedder.width());
  const size_t size = body["dimensions"].integer(1, width).value_or(width);
  const std::string_view format = body["encoding_format"].string().value_or("float");
  if (format != "float" && format != "base64") body["encoding_format"].reject("must be float or base64");
  std::vector<Tokens> inputs;
  for (size_t i = 0; i < given.size() && !document.fault; ++i) inputs.push_back(read_input(given[i], embedder));
  if (document.fault) return tl::unexpected(*document.fault);

  Json data = Json::array();
  for (const Tokens& one : inputs) {
    const auto vector = wanted() ? embedder.embed(one, size) : fail("the client has gone");
    if (!vector) return tl::unexpected(Refusal{Refusal::Kind::unavailable, "", vector.error().message});
    const std::string_view bytes(reinterpret_cast<const char*>(vector->data()), size * sizeof(float));
    data.push_back({{"object", "embedding"},
                    {"index", data.size()},
                    {"embedding", format == "float" ? Json(*vector) : Json(encode_base64(bytes))}});
    tokens += one.size();
  }
  return Json{{"object", "list"},
              {"data", std::move(data)},
              {"model", model},
              {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}};
}

}  // namespace hearth::api
