#include "scheduler/generation.h"

#include "engine/logprobs.h"

namespace hearth::scheduler {

Generation::Generation(const engine::Vocabulary& vocabulary, Tokens prompt, chat::ConstrainedSampler sampler,
                       chat::Reply reply, size_t max_tokens, std::optional<size_t> logprobs, Stream& stream)
    : vocabulary_(vocabulary),
      tokens_(std::move(prompt)),
      sampler_(std::move(sampler)),
      reply_(std::move(reply)),
      max_tokens_(max_tokens),
      logprobs_(logprobs),
      stream_(stream) {}

std::optional<Ending> Generation::advance(std::span<const float> logits) {
  // All of this is the job's own, so nothing that throws can have harmed another.
  try {
    if (const auto token = sampler_.next(logits, reply_)) return add(*token, logits);
    failure_ = "no token can continue the reply within its schema";
  } catch (const std::exception& error) {
    failure_ = fmt::format("the next token could not be drawn: {}", error.what());
  }
  return Ending::failed;
}

std::optional<Ending> Generation::add(Token token, std::span<const float> logits) {
  ++sampled_;
  if (vocabulary_.is_eog(token)) return Ending::complete;

  if (logprobs_) {
    std::vector<TokenChance> chances;
    for (const auto& [candidate, logprob] : engine::logprobs(logits, token, *logprobs_)) {
      chances.push_back({std::string(vocabulary_.piece(candidate)), logprob});
    }
    stream_.push(Logprobs{chances[0], {chances.begin() + 1, chances.end()}});
  }
  reasoning_tokens_ += reply_.parser().reasoning() ? 1 : 0;
  for (chat::Delta& delta : reply_.add(token)) stream_.push(std::move(delta));
  if (first_call_ == 0 && reply_.parser().in_call()) first_call_ = tokens_.size();
  tokens_.push_back(token);
  if (reply_.parser().failure()) return Ending::failed;
  if (reply_.parser().stopped_by()) return Ending::stop_string;
  return sampled_ == max_tokens_ ? std::optional(Ending::length) : std::nullopt;
}

Ending Generation::close(Ending ending) {
  // A job that only prefills is complete without a reply.
  for (chat::Delta& delta : reply_.finish(ending == Ending::complete && sampled_ > 0)) stream_.push(std::move(delta));
  if (ending == Ending::cancelled || ending == Ending::failed) return ending;
  return reply_.parser().failure() ? Ending::failed : reply_.parser().stopped_by() ? Ending::stop_string : ending;
}

std::string Generation::detail() const {
  const chat::ReplyParser& parser = reply_.parser();
  return failure_.empty() ? parser.failure().value_or(parser.stopped_by().value_or("")) : failure_;
}

chat::Repairs Generation::repairs() const {
  chat::Repairs all = reply_.parser().repairs();
  all.add(sampler_.repairs());
  return all;
}

}  // namespace hearth::scheduler
