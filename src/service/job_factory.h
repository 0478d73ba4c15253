// Checks requests against one model, and makes the scheduler's jobs of them. Safe from any thread.
#pragma once

#include "chat/prompt/prompter.h"
#include "scheduler/job.h"

namespace hearth::service {

class JobFactory {
 public:
  template <class T = void>
  using Checked = Result<T, scheduler::Refusal>;

  // What it is given must outlive it.
  JobFactory(const engine::Model& model, const chat::Format& format, const chat::Prompter& prompter,
             size_t context_tokens)
      : model_(model), format_(format), prompter_(prompter), context_tokens_(context_tokens) {}

  // The prompt of a request, which fits in the context.
  Checked<chat::Prepared> prepare(const scheduler::Request& request) const;
  // The same for a conversation, unchecked.
  chat::Prompt prompt_for(const chat::Conversation& conversation, std::optional<size_t> max_tokens) const;
  // Its length, even where that is beyond the context.
  Checked<size_t> count(const chat::Conversation& conversation) const;
  // As the template prints it, with nothing from the journal.
  Checked<std::string> render(const chat::Conversation& conversation) const;

  // Sets the spec's max_tokens.
  Checked<std::unique_ptr<scheduler::Job>> make(scheduler::JobSpec spec, chat::Exchange exchange) const;
  // Where the next user message would rewrite the history, a background job that computes the new one. Otherwise null.
  std::unique_ptr<scheduler::Job> next_turn_after(const scheduler::Job& done) const;
  // A background job that computes a conversation which has state for other weights or another libllama. Null if its
  // tokens are not this model's, or do not fit.
  std::unique_ptr<scheduler::Job> rewarm(LostState lost) const;
  // The same for tokens that are known to be this model's.
  std::unique_ptr<scheduler::Job> recompute(LostState lost) const;

 private:
  Checked<chat::Prepared> prepare_chat(const scheduler::Request& request) const;
  Checked<chat::Prepared> prepare_raw(const scheduler::Request& request) const;
  chat::Room room_for(std::optional<size_t> max_tokens) const { return {context_tokens_ - 1, max_tokens}; }

  const engine::Model& model_;
  const chat::Format& format_;
  const chat::Prompter& prompter_;
  const size_t context_tokens_;
};

}  // namespace hearth::service
