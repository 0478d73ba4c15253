#include "service/service.h"

#include "service/image_check.h"
#include "service/parts.h"

namespace hearth::service {
namespace {

using scheduler::Refusal;
using scheduler::Request;

const Refusal kShuttingDown{Refusal::Kind::unavailable, "", "the server is shutting down"};

// Nobody can guess it, and no other replica has it. It has 53 bits, which JavaScript reads exactly, and 16 digits.
uint64_t random_uid() {
  constexpr uint64_t kLeast = 1'000'000'000'000'000;
  return kLeast + random_hash().low % ((uint64_t{1} << 53) - kLeast);
}

}  // namespace

Service::Service(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Service::~Service() { stop(); }

Result<chat::Prepared, Refusal> Service::prepare(const Request& request, shared::ChainsByKey& published) const {
  parts_->scheduler->journal_replies_before(request.conversation.messages);
  auto prepared = parts_->jobs->prepare(request);
  if (prepared && parts_->sharing) {
    published = parts_->sharing->fetch_journal(prepared->prompt, request.conversation.person.group, [&] {
      auto again = parts_->jobs->prepare(request);
      if (again) *prepared = std::move(*again);
      return again.has_value();
    });
  }
  return prepared;
}

Result<std::shared_ptr<scheduler::Stream>, Refusal> Service::submit(Request request) {
  const Stopwatch age;
  shared::ChainsByKey published;
  auto prepared = prepare(request, published);
  HEARTH_TRY(prepared);
  auto job =
      parts_->jobs->make({.uid = random_uid(),
                          .kind = request.prefill_only ? scheduler::JobKind::prefill : scheduler::JobKind::generate,
                          .request = std::move(request),
                          .prompt = std::move(prepared->prompt),
                          .age = age,
                          .published = std::move(published)},
                         std::move(prepared->exchange));
  HEARTH_TRY(job);
  auto stream = (*job)->stream;
  if (!parts_->scheduler->submit(std::move(*job))) return tl::unexpected(kShuttingDown);
  return stream;
}

Tokens Service::prompt_for(const chat::Conversation& conversation, std::optional<size_t> max_tokens) const {
  parts_->scheduler->journal_replies_before(conversation.messages);
  return parts_->jobs->prompt_for(conversation, max_tokens).tokens;
}

Result<size_t, Refusal> Service::count(const chat::Conversation& conversation) const {
  parts_->scheduler->journal_replies_before(conversation.messages);
  return parts_->jobs->count(conversation);
}

Result<std::string, Refusal> Service::render(const chat::Conversation& conversation) const {
  return parts_->jobs->render(conversation);
}

const engine::Vocabulary& Service::vocabulary() const { return parts_->model->vocabulary(); }

Result<explain::Forecast, Refusal> Service::forecast(const Request& request) {
  shared::ChainsByKey published;
  const auto prepared = prepare(request, published);
  HEARTH_TRY(prepared);
  auto forecast = parts_->scheduler->forecast(request, prepared->prompt);
  if (!forecast) return tl::unexpected(kShuttingDown);
  forecast->prompt = parts_->model->vocabulary().text_of(prepared->prompt.tokens);
  return std::move(*forecast);
}

std::vector<explain::SnapshotNode> Service::snapshots(const PersonId& person) {
  return parts_->scheduler->snapshots(person).value_or(std::vector<explain::SnapshotNode>());
}

Result<> Service::clear_cache() { return parts_->scheduler->clear_cache().value_or(fail("{}", kShuttingDown.message)); }

explain::Activity Service::activity() const { return parts_->board->activity(); }

bool Service::let_go(const std::unordered_set<Hash>& conversations) {
  return parts_->scheduler->let_go(conversations).value_or(true);
}

const std::shared_ptr<Storage>& Service::storage() const { return parts_->storage; }

const MemoryPlan& Service::plan() const { return parts_->plan; }

size_t Service::context_tokens() const { return parts_->plan.context; }

bool Service::sees_images() const { return parts_->projector != nullptr; }

bool Service::has_tools() const { return parts_->format->structured(); }

void Service::add_implied(chat::Conversation& conversation) const { parts_->format->add_implied(conversation); }

Result<void, Refusal> Service::check_images(Request& request, bool only_counted) const {
  if (!sees_images()) return {};
  return service::check_images(request, *parts_->projector, only_counted ? engine::kMostTokens : context_tokens());
}

explain::Stats Service::stats() const {
  const size_t undelivered = parts_->scheduler->undelivered_jobs();
  explain::Stats stats = parts_->board->stats();
  stats.waiting += undelivered;
  parts_->storage->add_to(stats);
  return stats;
}

void Service::stop() { parts_->scheduler->stop(); }

}  // namespace hearth::service
