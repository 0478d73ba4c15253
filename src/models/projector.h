// Finds the vision projector that goes with a model. Safe from any thread.
#pragma once

#include <filesystem>

namespace hearth::models {

// The one in the model's folder, or for a model from the hub in its repository. One that the repository
// has and the disk lacks is downloaded; if that fails, there is a warning. Empty if there is none.
std::filesystem::path find_projector(const std::filesystem::path& model);

}  // namespace hearth::models
