// The HF_ variables, with the meanings and defaults that Hugging Face's own tools give them. Safe from any thread.
#pragma once

#include <filesystem>
#include <string>

namespace hearth::models {

// Without a trailing slash.
std::string hub_endpoint();
// Empty if the user has none.
std::string hub_token();
std::filesystem::path hub_cache_dir();
bool hub_is_offline();

}  // namespace hearth::models
