// A reply is kept to one of the choices of a `oneOf`, and not kept from the others. So the keyword is enforced only
// where the choices exclude each other. Safe from any thread.
#pragma once

#include "chat/schema/schema.h"

namespace hearth::chat {

// False where the choices differ in type, in their constants, or in the constants of a member that they all require.
bool may_overlap(const std::vector<Union>& choices);

}  // namespace hearth::chat
