#include "cli/flags/model_settings.h"

#include "base/log.h"
#include "cli/flags/serve_flags.h"
#include "cli/flags/values.h"
#include "service/model_names.h"

namespace hearth::cli {
namespace {

using Section = std::pair<const std::string, std::vector<Setting>>;

// Some flags name a file or a name that fits one model, so outside a section they are for the first alone.
void drop_first_models_flags(ModelSettings& settings, std::vector<std::string>& given) {
  const auto drop = [&](const char* flag, auto& value) {
    value.clear();
    std::erase(given, flag);
  };
  drop("--mmproj", settings.service.projector);
  drop("--chat-template", settings.service.chat_template);
  drop("--lora", settings.service.model.adapter);
  drop("--served-model-name", settings.served_name);
}

bool is_for(const Section& section, std::string_view name) {
  return service::match_name(section.first, name) >= service::NameMatch::plain;
}

Result<ModelSettings> with_section(const ModelSettings& base, const Section& section,
                                   const std::vector<std::string>& given, const std::string& file) {
  ModelSettings own;
  Command command("hearth", "", "");
  add_model_flags(command, own.service);
  add_reply_flags(command, own.defaults);
  add_name_flag(command, own.served_name);
  command.flag("--from", text(own.model, "MODEL"), "");
  command.hint(" among those that one model can have to itself");
  own = base;
  const auto has = [&](std::string_view flag) { return std::ranges::count(section.second, flag, &Setting::flag) > 0; };
  if (has("--from") && own.served_name.empty()) own.served_name = section.first;
  if (has("--override-tensor") && std::ranges::count(given, "--override-tensor") == 0)
    own.service.model.overrides.clear();
  for (const Setting& setting : section.second) {
    if (command.has(setting.flag) && std::ranges::count(given, setting.flag) > 0) continue;
    const auto taken = setting.flag == "--kernels" ? fail("kernels is for all the models; put it above the sections")
                                                   : command.offer(setting);
    if (!taken) return fail("{}: [model.{}]: {}", file, section.first, taken.error().message);
  }
  return own;
}

}  // namespace

Result<std::vector<ModelSettings>> settle_models(const std::vector<std::string>& names, const ModelSettings& common,
                                                 const std::vector<std::string>& given, const ConfigFile& config) {
  for (const Section& section : config.sections) {
    HEARTH_TRY(with_section(common, section, {}, config.path));
    const auto is_its = [&](const std::string& name) { return is_for(section, name); };
    if (std::ranges::none_of(names, is_its) && std::ranges::none_of(config.models, is_its)) {
      log::info("{}: [model.{}] is not used, since no model is named so", config.path, section.first);
    }
  }
  if (names.empty()) return std::vector{common};

  std::vector<ModelSettings> all;
  ModelSettings base = common;
  std::vector<std::string> fixed = given;
  for (const std::string& name : names) {
    base.model = name;
    const auto closeness = [&](const Section& section) { return service::match_name(section.first, name); };
    const auto section = std::ranges::max_element(config.sections, {}, closeness);
    const bool has_section = section != config.sections.end() && is_for(*section, name);
    auto own = has_section ? with_section(base, *section, fixed, config.path) : base;
    HEARTH_TRY(own);
    all.push_back(std::move(*own));
    drop_first_models_flags(base, fixed);
  }
  return all;
}

}  // namespace hearth::cli
