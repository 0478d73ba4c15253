#include "cli/models.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/units.h"
#include "models/aliases.h"
#include "models/on_disk.h"

namespace hearth::cli {
namespace {

// As the user would name each, in the order that they are looked for on disk.
std::vector<std::string> sources_of(const models::Alias& alias) {
  std::vector<std::string> names;
  for (const models::Source& source : alias.to_look_for("")) {
    names.push_back(source.quant.empty() ? source.repo : fmt::format("{}:{}", source.repo, source.quant));
  }
  return names;
}

void print_json(std::span<const models::StoredModel> stored) {
  using Json = nlohmann::ordered_json;
  Json all = {{"models", Json::array()}, {"aliases", Json::array()}};
  for (const models::StoredModel& model : stored) {
    all["models"].push_back(
        {{"name", model.name}, {"format", model.format}, {"path", model.path.string()}, {"bytes", model.bytes}});
  }
  for (const models::Alias& alias : models::aliases()) {
    all["aliases"].push_back({{"name", alias.name}, {"repositories", sources_of(alias)}});
  }
  fmt::print("{}\n", all.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_tables(std::span<const models::StoredModel> stored) {
  constexpr std::string_view kModelRow = "{:>10}  {:<11}  {}\n";
  if (stored.empty()) {
    fmt::print("No model is on disk. Fetch one with `hearth pull MODEL`.\n");
  } else {
    fmt::print(kModelRow, "SIZE", "FORMAT", "MODEL");
  }
  for (const models::StoredModel& model : stored) {
    fmt::print(kModelRow, format_size(model.bytes), model.format, model.name);
  }
  fmt::print("\n{:<18}  {}\n", "ALIAS", "REPOSITORIES");
  for (const models::Alias& alias : models::aliases()) {
    fmt::print("{:<18}  {}\n", alias.name, fmt::join(sources_of(alias), ", "));
  }
}

}  // namespace

Result<> list_models(bool json) {
  (json ? print_json : print_tables)(models::models_on_disk());
  return {};
}

Result<> remove_model(const std::string& name) {
  return models::remove_model(name).map([](const models::StoredModel& model) {
    fmt::print("removed {}, which took {}\n", model.name, format_size(model.bytes));
    if (model.format == "safetensors") fmt::print("Any conversion of it stays; `hearth models` lists those.\n");
  });
}

}  // namespace hearth::cli
