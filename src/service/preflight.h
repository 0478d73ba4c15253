// Checks a request for a model that is not loaded, so that one which will be refused unloads no other model. It has
// the model's vocabulary and format, and no weights. Safe from any thread.
#pragma once

#include "service/job_factory.h"
#include "service/options.h"

namespace hearth::service {

class Preflight {
 public:
  // The journal must outlive it. Without `context_tokens`, the limit is the model's own.
  static Result<std::unique_ptr<Preflight>> open(const Options& options, chat::Journal& journal,
                                                 std::optional<size_t> context_tokens);

  bool may_see_images() const { return may_see_images_; }
  // As in Service.
  void add_implied(chat::Conversation& conversation) const { format_->add_implied(conversation); }
  // With `only_counted`, a prompt may be longer than the context.
  JobFactory::Checked<> check(scheduler::Request request, bool only_counted) const;

 private:
  bool may_see_images_ = false;
  std::unique_ptr<engine::Model> model_;
  std::unique_ptr<chat::Format> format_;
  std::optional<chat::Prompter> prompter_;
  std::optional<JobFactory> jobs_;
};

}  // namespace hearth::service
