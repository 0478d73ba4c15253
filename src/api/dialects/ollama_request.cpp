#include <map>
#include <nlohmann/json.hpp>

#include "api/dialects/attachments.h"
#include "api/dialects/common_fields.h"
#include "api/dialects/ollama.h"
#include "api/dialects/ollama_context.h"
#include "api/dialects/openai_common.h"
#include "chat/tool_results.h"

namespace hearth::api {
namespace {

// The pictures come first, as in Ollama.
std::string text_with_images(const Field& text, const Field& images, const std::string& place) {
  images.attachments().place = place;
  std::string content;
  for (const Field& image : images.items())
    content += read_bare_image(image) + (images.attachments().wanted ? "" : "\n");
  return content.append(text.text());
}

chat::Message read_ollama_message(const Field& field, size_t index) {
  chat::Message message{.role = read_role(field.required()["role"]), .place = place_of("messages", index)};
  message.content = text_with_images(field["content"], field["images"], message.place);
  if (message.role == chat::Role::tool) message.call_id = json_text(field["tool_call_id"]);
  if (message.role != chat::Role::assistant) return message;
  message.reasoning = field["thinking"].string();
  for (const Field& call : field["tool_calls"].items()) {
    const Field function = call.required()["function"].required();
    message.calls.push_back({read_name(function["name"]), json_text(function["arguments"]), json_text(call["id"])});
  }
  return message;
}

// Most clients keep no ids, and tell by a result's `tool_name` which call it answers. The names stand in for ids while
// the results are put in order.
void pair_by_name(std::vector<chat::Message>& messages, std::span<const Field> fields) {
  const auto stand_in = [](std::string_view name) { return '\n' + std::string(name); };
  for (size_t i = 0; i < messages.size(); ++i) {
    chat::Message& message = messages[i];
    for (chat::ToolCall& call : message.calls) call.id = call.id.empty() ? stand_in(call.name) : call.id;
    if (message.role == chat::Role::tool && message.call_id.empty())
      message.call_id = stand_in(fields[i]["tool_name"].text());
  }
  chat::pair_results(messages);
  for (chat::Message& message : messages) {
    for (chat::ToolCall& call : message.calls) call.id = call.id.starts_with('\n') ? "" : call.id;
    if (message.call_id.starts_with('\n')) message.call_id.clear();
  }
}

void read_ollama_format(const Field& format, scheduler::Request& request) {
  if (format.is_object()) {
    read_schema(format, "", request);
  } else if (format.is_string() && format.text() == "json") {
    request.rules.json_schema = kAnyObject;
  } else if (format && (!format.is_string() || !format.text().empty())) {
    format.reject(R"(must be "json" or a JSON schema)");
  }
  request.schema_field = "format";
}

// All that /api/chat and /api/generate share. A request without input only has its model loaded.
Call finish_ollama_call(scheduler::Request request, const Field& body, const Settings& settings, OllamaReply reply,
                        bool has_input) {
  if (const Field think = body["think"]; think.is_string()) {
    read_effort(think, request);
  } else if (const auto wanted = think.boolean()) {
    request.conversation.thinking = wanted;
  }
  const Field options = body["options"];
  read_options(options, settings.defaults, request);
  // Ollama's way to ask for a random seed, and for a reply without a limit.
  if (request.sampling.seed == UINT64_MAX) request.sampling.seed.reset();
  const auto most = options["num_predict"].integer(-2);
  request.max_tokens = !most ? settings.defaults.max_tokens : *most > 0 ? static_cast<size_t>(*most) : SIZE_MAX;
  request.stop = read_stop(options["stop"]);
  request.streamed = body["stream"].boolean().value_or(true);
  read_ollama_format(body["format"], request);
  const auto top = body["top_logprobs"].integer(0, 20);
  if (body["logprobs"].boolean().value_or(false)) request.logprobs = top.value_or(0);

  const Field stay = body["keep_alive"];
  if (!has_input && stay && (stay.json() == 0 || stay.json() == "0" || stay.json() == "0s")) {
    stay.reject(
        "cannot unload a model; Hearth does that when another needs the room, or under `hearth serve --idle-unload "
        "SECONDS`");
  }
  reply.id = settings.id;
  reply.model = read_model(body, settings);
  return {std::move(request), make_ollama_responder(std::move(reply)), has_input ? size_t{1} : 0};
}

}  // namespace

Call OllamaChat::read(const Field& body, const Settings& settings) {
  scheduler::Request request;
  chat::Conversation& conversation = request.conversation;
  const std::vector<Field> messages = body["messages"].items();
  for (const Field& message : messages)
    conversation.messages.push_back(read_ollama_message(message, conversation.messages.size()));
  pair_by_name(conversation.messages, messages);
  for (const Field& tool : tools_of(body["tools"])) {
    const Field function = tool.required()["function"].required();
    conversation.tools.push_back(make_tool(read_name(function["name"]), function["description"].text(),
                                           function["parameters"], place_of("tools", conversation.tools.size())));
  }
  const bool continues = continue_last_reply(conversation);
  Call call = finish_ollama_call(std::move(request), body, settings, {.is_chat = true}, !messages.empty());
  if (continues) call.request.conversation.thinking = false;
  return call;
}

Call OllamaGenerate::read(const Field& body, const Settings& settings) {
  if (!body["template"].text().empty()) {
    body["template"].reject("is not supported; send the whole prompt with raw, or serve with --chat-template");
  }
  scheduler::Request request;
  OllamaReply reply;
  std::vector<chat::Message>& messages = request.conversation.messages = unpack_context(body["context"]);
  const std::string prompt(body["prompt"].text());
  const std::string system(body["system"].text());
  const std::string suffix(body["suffix"].text());
  const bool has_images = !body["images"].items().empty();
  if (body["raw"].boolean().value_or(false) || !suffix.empty()) {
    if (has_images || !messages.empty() || (!system.empty() && suffix.empty())) {
      body[suffix.empty() ? "raw" : "suffix"].reject("cannot go with images, a context or a system text");
    }
    request.raw_prompt = prompt;
    if (!suffix.empty()) {
      request.infill = chat::Infill{suffix};
      request.infill_field = "suffix";
    }
  } else {
    if (!system.empty()) {
      std::erase_if(messages, [](const chat::Message& message) { return message.role == chat::Role::system; });
      messages.insert(messages.begin(), {.role = chat::Role::system, .content = system, .place = "system"});
    }
    (reply.context = messages)->push_back({.content = prompt});
    messages.push_back({.content = text_with_images(body["prompt"], body["images"], "prompt"), .place = "prompt"});
  }
  return finish_ollama_call(std::move(request), body, settings, std::move(reply),
                            !prompt.empty() || !suffix.empty() || has_images);
}

}  // namespace hearth::api
