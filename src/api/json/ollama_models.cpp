#include "api/json/ollama_models.h"

#include <nlohmann/json.hpp>

#include "api/json/status.h"

namespace hearth::api {
namespace {

using service::ModelCard;
using service::ModelState;

// Apps compare the version with the least that they need, so it is that of the Ollama whose API this follows.
constexpr const char* kOllamaVersion = "0.32.0";

Json details_json(const ModelCard& card) {
  const double millions = static_cast<double>(card.parameters) / 1e6;
  return {
      {"parent_model", ""},
      {"format", "gguf"},
      {"family", card.architecture},
      {"families", Json::array({card.architecture})},
      {"parameter_size", millions < 1000 ? fmt::format("{:.1f}M", millions) : fmt::format("{:.1f}B", millions / 1000)},
      {"quantization_level", card.type}};
}

Json capabilities_json(const ModelState& model, const ModelCard& card) {
  const bool chats = model.kind == ModelKind::chat;
  Json names = Json::array();
  for (const auto& [name, has] : {std::pair{"completion", chats},
                                  {"embedding", model.kind == ModelKind::embedding},
                                  {"tools", card.has_tools},
                                  {"thinking", card.reasons},
                                  {"insert", card.infills},
                                  {"vision", model.loads > 0 ? model.sees_images : card.has_projector}}) {
    if (has) names.push_back(name);
  }
  return names;
}

}  // namespace

Json ollama_version() { return {{"version", kOllamaVersion}, {"hearth", versions_json()}}; }

Json ollama_models(service::Fleet& fleet, bool only_loaded) {
  Json list = Json::array();
  for (const ModelState& model : fleet.models()) {
    if (only_loaded && model.state != "loaded") continue;
    const ModelCard card = fleet.card(model.name).value_or(ModelCard());
    // Apps use it as a key. To hash the weights of a model that is not loaded would take minutes.
    const std::string digest =
        Hasher().add(model.name).digest().hex() + Hasher().add(card.file_bytes).add(card.modified).digest().hex();
    list.push_back({{"name", model.name},
                    {"model", model.name},
                    {"modified_at", iso_time(card.modified)},
                    {"size", only_loaded ? model.bytes : card.file_bytes},
                    {"digest", digest},
                    {"details", details_json(card)},
                    {"capabilities", capabilities_json(model, card)}});
    if (only_loaded) list.back()["context_length"] = model.context_tokens.value_or(0);
  }
  return {{"models", std::move(list)}};
}

Result<Json> ollama_show(service::Fleet& fleet, std::string_view name) {
  const ModelState model = fleet.model(name);
  return fleet.card(model.name).map([&](const ModelCard& card) {
    // Apps size their prompts by it, so it is the context that the model has here.
    const size_t context = model.context_tokens.value_or(card.trained_context);
    return Json{{"modelfile", ""},
                {"parameters", fmt::format("num_ctx {}", context)},
                {"template", card.chat_template},
                {"details", details_json(card)},
                {"model_info",
                 {{"general.architecture", card.architecture},
                  {"general.basename", model.name},
                  {"general.parameter_count", card.parameters},
                  {card.architecture + ".context_length", context},
                  {card.architecture + ".embedding_length", card.width}}},
                {"capabilities", capabilities_json(model, card)},
                {"modified_at", iso_time(card.modified)}};
  });
}

}  // namespace hearth::api
