// `hearth doctor`. For the main thread.
#pragma once

#include "cli/doctor/report.h"
#include "service/service.h"

namespace hearth::cli {

// Proves on this machine that `model`, or the default one, can be served with these options, and reports each
// check. Fails if any of them does. It works in a folder of its own, which it removes, so the cache stays as it was.
Result<> doctor(const std::optional<std::string>& model, service::Options options, ReportOptions report);

}  // namespace hearth::cli
