// Takes deleted conversations out of a bucket. Replicas may be using it: at worst, one of them computes what was
// removed. For one thread.
#pragma once

#include "shared/inventory.h"

namespace hearth::shared {

// Removes every object with text, tokens or state that only these conversations had. After a failure or a kill, it can
// be repeated with a new inventory.
Attempt<> erase_conversations(Bucket& bucket, const Inventory& inventory, const std::unordered_set<Hash>& deleted,
                              const Wanted& wanted);

}  // namespace hearth::shared
