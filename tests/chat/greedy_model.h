// Runs a reply through the sampler's rules and the parser, for a model whose wishes the test dictates.
#pragma once

#include "chat/reply/constrained_sampler.h"

namespace hearth::test {

// The first token of a text, or the end of the reply for an empty one.
inline Token first_token(std::string_view text, const engine::Vocabulary& vocabulary) {
  if (text.empty()) return vocabulary.eos();
  const size_t marker = vocabulary.marker_at(text);
  return marker > 0 ? *vocabulary.marker(text.substr(0, marker)) : *vocabulary.byte_token(text[0]);
}

// A greedy model that would write `wanted`. Where it is stopped, it writes `otherwise` from there on.
inline void write_greedily(std::string_view wanted, std::string_view otherwise, const engine::Vocabulary& vocabulary,
                           chat::ConstrainedSampler& sampler, chat::Reply& reply) {
  while (reply.tokens().size() < 10'000) {
    std::vector<float> logits(vocabulary.size());
    logits[first_token(otherwise, vocabulary)] = 5;
    logits[first_token(wanted, vocabulary)] = 10;
    const Token token = sampler.next(logits, reply).value();
    if (vocabulary.is_eog(token)) break;
    if (token != first_token(wanted, vocabulary) && !otherwise.empty()) wanted = std::exchange(otherwise, "");
    if (token == first_token(wanted, vocabulary)) wanted.remove_prefix(vocabulary.piece(token).size());
    reply.add(token);
  }
  reply.finish(true);
}

}  // namespace hearth::test
