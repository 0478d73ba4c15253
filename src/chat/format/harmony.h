// How gpt-oss writes a reply: as several messages, each with a header that names its channel and whom it is for.
// Immutable.
//
//   <|channel|>analysis<|message|>REASONING<|end|><|start|>assistant
//   <|channel|>final<|message|>ANSWER<|return|>
//   <|channel|>commentary to=functions.NAME <|constrain|>json<|message|>ARGUMENTS<|call|>
#pragma once

#include "chat/format/reply_syntax.h"

namespace hearth::chat {

extern const ReplySyntax kHarmonySyntax;

}  // namespace hearth::chat
