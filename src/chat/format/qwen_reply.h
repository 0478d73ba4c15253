// The syntax of the replies of Qwen3.5 and 3.6. Immutable.
#pragma once

#include "chat/format/reply_syntax.h"

namespace hearth::chat {

extern const ReplySyntax kQwenReplySyntax;

}  // namespace hearth::chat
