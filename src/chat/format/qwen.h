// The chat format of Qwen3.5, 3.6 and 3.8. Safe from any thread.
#pragma once

#include "chat/format/family.h"

namespace hearth::chat {

enum class QwenVersion { v3_5, v3_6, v3_8 };

// The publisher's template, byte for byte, apart from the departures in docs/design/templates.md. With `merges_system`,
// as in unsloth's edit of it, two leading system or developer messages make one turn.
std::unique_ptr<Format> make_qwen_format(QwenVersion version, bool thinks_by_default, bool merges_system = false);

}  // namespace hearth::chat
