// The choice of a format for a model. Safe from any thread.
#pragma once

#include <filesystem>

#include "chat/format/format.h"

namespace hearth::chat {

// That of the template in `template_file`, if one is named, or else of the model's own. A failure names the template's
// line. The model must outlive the format.
Result<std::unique_ptr<Format>> choose_format(const engine::Model& model,
                                              const std::filesystem::path& template_file = {});

}  // namespace hearth::chat
