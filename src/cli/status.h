// `hearth status`. For the main thread.
#pragma once

#include "cli/client/remote.h"

namespace hearth::cli {

Result<> show_status(const Remote& remote, bool json);

}  // namespace hearth::cli
