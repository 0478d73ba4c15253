// What a repository on the hub has of a model, the choice among its quantisations, and the download. Safe from any
// thread. Errors read well after the repository's name.
#pragma once

#include "models/aliases.h"
#include "models/fit.h"
#include "models/hub/client.h"
#include "models/import/convert.h"
#include "models/selection.h"

namespace hearth::models {

struct Offer {
  Revision revision;
  std::vector<std::string> names;  // Of all its files.
  Selection selection;
  std::vector<std::string> quants;  // Those that a judge may take in place of `selection`.
};

Checkpoint hub_checkpoint(const std::string& repo, const std::filesystem::path& folder);

// Fails if the hub does not have the model, or refuses its files. Without `has_judge`, no choice is left open.
Result<Offer> find_offer(const Source& source, bool has_judge);

// Lets `judge`, if there is one, refuse the offer or change its selection, and then downloads that. Returns the
// snapshot's folder.
Result<std::filesystem::path> fetch_offer(Offer& offer, std::string_view quant, const FitJudge& judge);

}  // namespace hearth::models
