// Hugging Face's API, at HF_ENDPOINT and with the user's token. Errors read well after the repository's name. Safe from
// any thread.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "models/hub/http.h"

namespace hearth::models {

struct HubFile {
  std::string path;  // Relative, and free of "." and "..".
  uint64_t size = 0;
  std::string digest;  // In hex: SHA-256 for a large file, and git's SHA-1 of the blob for any other.
};

// The files of one commit. Everything in it is safe to use in a path.
struct Revision {
  std::string repo;
  std::string commit;
  std::vector<HubFile> files;
};

// Whether the text has the form owner/repo, in the characters that the hub allows.
bool is_repo_name(std::string_view text);

// The head of the main branch.
Result<Revision> latest_revision(const std::string& repo);

// Asks for the file without fetching it. A gated repository shows its listing to everyone.
Result<> check_access(const Revision& revision, const HubFile& file);

HttpRequest file_request(const Revision& revision, const HubFile& file);

// What a status other than success means for the user.
std::string explain_status(long status);

}  // namespace hearth::models
