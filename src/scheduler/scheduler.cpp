// What the Scheduler does for other threads, and what it tells them.
#include "scheduler/scheduler.h"

#include "base/log.h"
#include "chat/journal/history.h"
#include "explain/advice.h"
#include "explain/request_log.h"
#include "scheduler/guard.h"

namespace hearth::scheduler {

Scheduler::Scheduler(const Parts& parts, const Policy& policy, Successor successor, NextRewarm next_rewarm,
                     std::list<std::unique_ptr<Job>> upkeep)
    : parts_(parts),
      policy_(policy),
      successor_(std::move(successor)),
      next_rewarm_(std::move(next_rewarm)),
      limits_{parts.context.capacity(), parts.context.slots().size(), policy.most_running},
      infills_(parts.cache.config().layout.snapshot_bytes),
      slots_(parts.context, parts.cache, infills_, policy),
      runner_(parts.context, parts.projector, slots_, parts.journal, policy),
      checkpointer_(parts.cache, infills_, parts.flusher, parts.journal, parts.prompter, policy),
      upkeep_(std::move(upkeep)),
      counts_(parts.board.stats()) {
  counts_.reuse = policy.reuse;
  publish();
  thread_ = std::thread([this] { run(); });
}

void Scheduler::journal_replies_before(const std::vector<chat::Message>& messages) {
  if (!inbox_.has_open()) return;
  const chat::History history = chat::History::of(messages);
  std::vector<Hash> earlier;
  for (size_t count = history.first; count < messages.size(); ++count) earlier.push_back(history.thread_key(count));
  if (!inbox_.has_open(earlier)) return;
  inbox_.call([&] {
    finish_cancelled();
    for (const auto& job : jobs_) {
      if (job->request.streamed && std::ranges::count(earlier, job->prompt.thread_key) > 0) {
        attempt("keep a reply", [&] { checkpointer_.record_progress(*job); });
      }
    }
    return true;
  });
}

std::optional<explain::Forecast> Scheduler::forecast(const Request& request, const chat::Prompt& prompt) {
  return inbox_.call([&] {
    const size_t cached = slots_.cached(prompt.tokens, request.conversation.person.group, prompt.infill);
    return explain::Forecast{.prompt_tokens = prompt.tokens.size(),
                             .cached_tokens = cached,
                             .stabilized_lines = prompt.stabilized.lines,
                             .stabilized = prompt.stabilized.kinds,
                             .prefill_seconds = runner_.cost().seconds(cached, prompt.tokens.size() - cached),
                             .miss = explain_miss(request, prompt, {.cached = cached})};
  });
}

std::optional<std::vector<explain::SnapshotNode>> Scheduler::snapshots(const PersonId& person) {
  return inbox_.call([&] { return parts_.explainer.snapshots(slots_.contents(), person); });
}

std::optional<Result<>> Scheduler::clear_cache() {
  return inbox_.call([&]() -> Result<> {
    HEARTH_TRY(parts_.flusher.clear());
    jobs_.remove_if([](const auto& job) { return job->kind == JobKind::background && !job->running(); });
    upkeep_.clear();
    slots_.clear_idle([](const Hash& /*conversation*/) { return true; });
    publish();
    return {};
  });
}

std::optional<bool> Scheduler::let_go(const std::unordered_set<Hash>& conversations) {
  return inbox_.call([&] {
    finish_cancelled();
    // A raw prompt's slot has no id by which to tell whose it is.
    const auto is_among = [&](const Hash& id) { return id == Hash() || conversations.contains(id); };
    const auto is_theirs = [&](const auto& job) { return conversations.contains(job->prompt.conversation); };
    const auto goes = [&](const auto& job) { return is_theirs(job) && job->kind == JobKind::background; };
    for (const auto& job : jobs_) {
      if (goes(job)) slots_.release(*job);
    }
    jobs_.remove_if(goes);
    upkeep_.remove_if(goes);
    slots_.clear_idle(is_among);
    return std::ranges::none_of(jobs_, is_theirs);
  });
}

void Scheduler::stop() {
  inbox_.close();
  if (thread_.joinable()) thread_.join();
}

std::optional<explain::Explanation> Scheduler::explain_miss(const Request& request, const chat::Prompt& prompt,
                                                            const cache::Hit& hit) {
  auto miss =
      policy_.reuse && !prompt.infill ? parts_.explainer.explain(request.conversation, prompt, hit) : std::nullopt;
  if (miss && !policy_.saves_state) explain::blame_unsaved_state(*miss);
  if (miss) miss->seconds = runner_.cost().seconds(hit.cached, miss->tokens).value_or(0);
  return miss;
}

void Scheduler::report_end(const Job& job, const explain::RequestReport& report) {
  if (job.kind == JobKind::background) {
    explain::log_preparation(report);
  } else {
    if (job.status->hit) counts_.add_request(report);
    explain::log_request(report);
    parts_.board.ended(report);
    if (const Witness& witness = job.request.witness) {
      const Generation& done = *job.generation;
      attempt("trace a request",
              [&] { witness(done.text_of(job.prompt.tokens), done.text_of(done.reply().tokens()), report); });
    }
  }
  for (const std::string& node : parts_.context.left_to_ggml()) {
    if (std::ranges::count(reported_slow_, node) > 0) continue;
    log::warn("Hearth has no kernel for {}, so ggml's runs, which may be much slower", node);
    reported_slow_.push_back(node);
  }
}

void Scheduler::publish() {
  counts_.running = std::ranges::count_if(jobs_, &Job::running);
  counts_.waiting = jobs_.size() + upkeep_.size() - counts_.running;
  counts_.computed_tokens = computed_before_ + parts_.context.tokens_computed();
  counts_.set_cache(parts_.cache.stats());
  std::vector<explain::RequestReport> requests;
  std::vector<double> prefills;
  for (const auto& job : jobs_) {
    if (job->kind == JobKind::background) continue;
    explain::RequestReport& report = requests.emplace_back(job->report());
    if (report.phase == "prefill" && job->status->state == JobState::prefilling) {
      report.seconds_left = runner_.cost().seconds(job->position(), job->pending());
    }
    if (report.seconds_left) prefills.push_back(*report.seconds_left);
  }
  const bool replies = std::ranges::count(requests, "decode", &explain::RequestReport::phase) > 0;
  for (size_t next = 0; explain::RequestReport& report : requests) {
    if (report.seconds_left) report.seconds_left = seconds_in_company(prefills, next++, replies);
  }
  parts_.board.post(counts_, std::move(requests));
}

}  // namespace hearth::scheduler
