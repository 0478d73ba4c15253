#include "service/preflight.h"

#include "chat/format/choose.h"

namespace hearth::service {

Result<std::unique_ptr<Preflight>> Preflight::open(const Options& options, chat::Journal& journal,
                                                   std::optional<size_t> context_tokens) {
  auto model = engine::Model::load_without_weights(options.model_files, options.model);
  HEARTH_TRY(model);
  auto format = chat::choose_format(**model, options.chat_template);
  HEARTH_TRY(format);
  const size_t limit = context_tokens.value_or((*model)->stated_number("context_length").value_or(SIZE_MAX));

  auto made = std::make_unique<Preflight>();
  made->may_see_images_ = options.wants_projector();
  made->model_ = std::move(*model);
  made->format_ = std::move(*format);
  made->prompter_.emplace(made->model_->vocabulary(), *made->format_, journal, options.prompting);
  made->jobs_.emplace(*made->model_, *made->format_, *made->prompter_, limit);
  return made;
}

JobFactory::Checked<> Preflight::check(scheduler::Request request, bool only_counted) const {
  if (only_counted) return jobs_->count(request.conversation).map([](size_t /*tokens*/) {});
  auto prepared = jobs_->prepare(request);
  HEARTH_TRY(prepared);
  HEARTH_TRY(jobs_->make({.request = std::move(request), .prompt = std::move(prepared->prompt)}, {}));
  return {};
}

}  // namespace hearth::service
