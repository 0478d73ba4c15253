// Linked in place of src/engine/sampler.cpp to make hearth_scripted, in which the real engine and cache run under
// replies that a test has written. A request with the seed N gets the text of $HEARTH_SCRIPTS/N.txt.
//
// Each \x01 in a script writes nothing and waits. Reasoning is left out where the prompt has already closed it, and
// its rest once the server does. An end token that the server has ruled out is passed over. Other tokens are written
// whatever the logits say, as by a model that no constraint can steer.
#include <cmath>
#include <deque>
#include <fstream>
#include <sstream>
#include <thread>

#include "base/platform.h"
#include "chat/markup.h"
#include "engine/sampler.h"

namespace hearth::engine {
namespace {

constexpr Token kPause = -1;

}  // namespace

struct Sampler::State {
  std::deque<Token> script;
  Token end = 0;
  std::optional<Token> end_think;
};

Sampler::Sampler(const Sampling& sampling, const Vocabulary& vocabulary, size_t /*max_tokens*/)
    : state_(std::make_unique<State>()) {
  state_->end = vocabulary.eos();
  state_->end_think = vocabulary.marker("</think>");
  std::ostringstream file;
  file << std::ifstream(env("HEARTH_SCRIPTS").value_or(".") + "/" + std::to_string(sampling.seed.value_or(0)) + ".txt")
              .rdbuf();
  std::string text = file.str();
  constexpr std::string_view kClose = "</think>\n\n";
  if (const size_t close = text.find(kClose); close != std::string::npos && !sampling.thinking) {
    const size_t pauses = text.find_first_not_of('\x01');
    text.erase(pauses, close + kClose.size() - pauses);
  }
  std::istringstream parts(text);
  for (std::string part; std::getline(parts, part, '\x01');) {
    for (const Token token : chat::Markup().trusted(part).encode(vocabulary)) state_->script.push_back(token);
    if (!parts.eof()) state_->script.push_back(kPause);
  }
}

Sampler::Sampler(Sampler&&) noexcept = default;
Sampler::~Sampler() = default;

Token Sampler::draw(std::span<const float> logits) {
  std::deque<Token>& script = state_->script;
  for (; !script.empty() && script.front() == kPause; script.pop_front()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  if (script.size() > 1 && script.front() == state_->end && std::isinf(logits[state_->end])) script.pop_front();
  return script.empty() ? state_->end : script.front();
}

void Sampler::accept(Token token) {
  std::deque<Token>& script = state_->script;
  const auto own = token == state_->end_think ? std::ranges::find(script, token) : script.begin();
  if (own != script.end() && *own == token) script.erase(script.begin(), own + 1);
}

}  // namespace hearth::engine
