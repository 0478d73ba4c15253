// The chat formats that libllama has built in. Safe from any thread.
#pragma once

#include "chat/format/format.h"

namespace hearth::chat {

// One of libllama's built-in formats, which have neither reasoning nor tools. Fails when it has none for the model.
Result<std::unique_ptr<Format>> make_builtin_format(const engine::Model& model);

}  // namespace hearth::chat
