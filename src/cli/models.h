// `hearth models`. For the main thread.
#pragma once

#include "base/result.h"

namespace hearth::cli {

// Prints the models that are on disk, with their sizes, and then the aliases.
Result<> list_models(bool json);

// `hearth models rm`
Result<> remove_model(const std::string& name);

}  // namespace hearth::cli
