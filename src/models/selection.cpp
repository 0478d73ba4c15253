#include "models/selection.h"

#include <algorithm>

#include "base/text.h"
#include "models/gguf/names.h"
#include "models/import/convert.h"
#include "models/import/quantisation.h"

namespace hearth::models {

Result<Selection> select_model(std::span<const std::string> names, std::string_view quant) {
  const auto has = [&](std::string_view name) { return std::ranges::find(names, name) != names.end(); };
  const auto shards = choose_gguf(names, quant);
  if (shards) {
    for (const std::string& shard : *shards) {
      if (!has(shard)) return fail("lacks the shard {}", shard);
    }
    return Selection{true, *shards};
  }
  if (!has("model.safetensors") && !has("model.safetensors.index.json")) {
    if (std::ranges::any_of(names, is_model_gguf)) return tl::unexpected(shards.error());
    return fail("has neither a GGUF model nor model.safetensors");
  }
  for (const std::string_view name : std::span(kDescriptionFiles).first(2)) {
    if (!has(name)) return fail("has safetensors but no {}", name);
  }
  if (!quant.empty() && upper_case(quant) != kAsStoredByMlx) HEARTH_TRY(find_quantisation(quant));
  Selection selection;
  for (const std::string_view name : kDescriptionFiles) {
    if (has(name)) selection.files.emplace_back(name);
  }
  return selection;
}

}  // namespace hearth::models
