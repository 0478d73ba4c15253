// render_tool MODEL: reads chat requests, one to a line, and prints each one's prompt and tokens as JSON.
#include <iostream>
#include <nlohmann/json.hpp>

#include "api/dialects/openai_chat.h"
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
    const Tokens tokens = prompter.build(call.request.conversation).tokens;
    std::string text;
    for (const Token token : tokens) text += model->vocabulary().piece(token);
    std::cout << api::Json{{"text", text}, {"tokens", tokens}, {"format", format->name()}} << '\n';
  }
}
