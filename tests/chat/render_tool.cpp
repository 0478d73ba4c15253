// render_tool MODEL: reads chat requests, one to a line, and prints each one's prompt, tokens and turns as JSON.
#include <iostream>
#include <nlohmann/json.hpp>

#include "api/dialects/openai_chat.h"
#include "chat/format/choose.h"
#include "chat/prompt/prompter.h"

int main(int argc, char** argv) {
  using namespace hearth;
  if (argc != 2) return 2;
  const std::filesystem::path file = argv[1];
  const auto model = engine::Model::load({&file, 1}, {.gpu_layers = 0}).value();
  auto chosen = chat::choose_format(*model);
  if (!chosen) std::cerr << chosen.error().message << '\n';
  if (!chosen) return 1;
  const auto format = std::move(*chosen);
  store::Store no_disk({.capacity = 0});
  chat::Journal journal(no_disk, 0);
  const chat::Prompter prompter(model->vocabulary(), *format, journal);

  for (std::string line; std::getline(std::cin, line);) {
    api::Document document(api::parse_body(line).value());
    api::Call call = api::OpenAiChat().read(api::Field(document), {});
    if (document.fault) throw std::runtime_error(document.fault->message);
    format->add_implied(call.request.conversation);
    const chat::Prompt prompt = prompter.build(call.request.conversation);
    const engine::Vocabulary& vocabulary = model->vocabulary();
    api::Json turns = api::Json::array();
    for (const chat::PromptTurn& turn : prompt.turns) {
      turns.push_back(
          {{"text", vocabulary.text_of(TokenSpan(prompt.tokens).subspan(turn.tokens.begin, turn.tokens.size()))},
           {"replayable", turn.origin.role == chat::Role::assistant && !turn.stripped}});
    }
    const auto ending = [&](chat::Stage stage) { return format->finish_reply({}, stage).text(); };
    std::cout << api::Json{{"text", vocabulary.text_of(prompt.tokens)},
                           {"tokens", prompt.tokens},
                           {"turns", turns},
                           {"failure", prompt.failure},
                           {"thinking", prompt.thinking},
                           {"format", format->name()},
                           {"has_tools", format->structured()},
                           {"endings", {ending(chat::Stage::content), ending(chat::Stage::after_call)}},
                           {"bos_token", vocabulary.bos_text()},
                           {"eos_token", vocabulary.eos_text()}}
              << '\n';
  }
}
