#include "service/model_card.h"

#include <sys/stat.h>

#include "base/text.h"
#include "chat/format/choose.h"
#include "io/paths.h"

namespace hearth::service {

Result<ModelCard> ModelCard::read(const Options& options, ModelKind kind) {
  const auto loaded = engine::Model::load_without_weights(options.model_files, options.model);
  HEARTH_TRY(loaded);
  const engine::Model& model = **loaded;
  ModelCard card{.architecture = model.architecture(),
                 .parameters = model.parameters(),
                 .type = upper_case(engine::WeightTable::read(options.model_files).main_type()),
                 .trained_context = model.stated_number("context_length").value_or(0),
                 .width = model.stated_number("embedding_length").value_or(0)};
  for (const auto& file : options.model_files) card.file_bytes += io::size_or_zero(file);
  if (struct stat status{}; stat(options.model_files[0].c_str(), &status) == 0) card.modified = status.st_mtime;
  if (kind != ModelKind::chat) return card;

  const auto format = chat::choose_format(model, options.chat_template);
  HEARTH_TRY(format);
  card.chat_template =
      options.chat_template.empty() ? model.chat_template() : io::read_text(options.chat_template).value_or("");
  card.has_tools = (*format)->structured();
  card.reasons = (*format)->reply_syntax().has_reasoning();
  card.infills = model.vocabulary().infill_markers().has_value();
  card.has_projector = options.wants_projector();
  return card;
}

}  // namespace hearth::service
