// Each model's own settings: the command's flags, and the model's section of the configuration file. For the main
// thread.
#pragma once

#include "cli/flags/config_file.h"
#include "scheduler/request.h"
#include "service/options.h"

namespace hearth::cli {

struct ModelSettings {
  std::optional<std::string> model;  // as it is to be found; nothing: the default
  std::string served_name;           // empty: the model's own
  service::Options service;
  scheduler::ReplyDefaults defaults;
};

// For each of `names`, or for the default model if there is none. `common` has the flags' values, of which those in
// `given` came from the command line or a variable, and so beat a section.
Result<std::vector<ModelSettings>> settle_models(const std::vector<std::string>& names, const ModelSettings& common,
                                                 const std::vector<std::string>& given, const ConfigFile& config);

}  // namespace hearth::cli
