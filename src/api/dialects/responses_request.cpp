#include <nlohmann/json.hpp>

#include "api/dialects/common_fields.h"
#include "api/dialects/responses.h"
#include "base/log.h"

namespace hearth::api {
namespace {

using chat::Role;

std::string flat_name(std::string_view name_space, std::string_view name) {
  return name_space.empty() ? std::string(name) : fmt::format("{}.{}", name_space, name);
}

std::string joined(const Field& content) {
  std::string text;
  for (const Field& part : parts_of(content)) add_paragraph(text, read_part(part));
  return text;
}

class ResponsesReader {
 public:
  explicit ResponsesReader(chat::Conversation& conversation) : conversation_(conversation) {}

  void read_tools(const Field& list, const std::string& list_place, const std::string& name_space = {},
                  std::string_view about = {}) {
    size_t index = 0;
    for (const Field& field : tools_of(list, conversation_.tools.size())) {
      const std::string place = place_of(list_place, index++);
      const std::string_view type = field.required()["type"].string().value_or("function");
      if (type == "namespace") {
        read_tools(field["tools"], place + ".tools", read_name(field["name"]), field["description"].text());
      } else if (type == "function" || type == "custom") {
        read_tool(field, {name_space, read_name(field["name"]), type == "custom"}, std::exchange(about, {}), place);
      } else {
        log::debug("{} runs on OpenAI's servers, and is left out", place);
      }
    }
  }

  // A reply is its reasoning, its text and its calls, each an item of its own.
  void read_item(const Field& item, const std::string& place) {
    const std::string_view type = item.required()["type"].string().value_or("message");
    const bool after_reasoning = std::exchange(after_reasoning_, type == "reasoning");
    if (type == "message") {
      const Role role = read_role(item["role"]);
      if (role == Role::assistant) {
        open_reply(conversation_, place).content += read_content(item["content"]);
      } else {
        // Reasoning alone is what Codex keeps of a reply interrupted in its text. Taken for the whole reply, it would
        // say that the model answered nothing, and leave no gap in which to restore the text.
        if (after_reasoning) conversation_.messages.pop_back();
        add(role, joined(item["content"]), place);
      }
    } else if (type == "reasoning") {
      std::string text = joined(item["content"]);
      if (text.empty()) text = joined(item["summary"]);
      conversation_.messages.push_back({.role = Role::assistant, .reasoning = std::move(text), .place = place});
    } else if (type == "function_call" || type == "custom_tool_call") {
      std::string arguments =
          type == "function_call" ? json_text(item["arguments"]) : Json{{"input", item["input"].text()}}.dump();
      open_reply(conversation_, place)
          .calls.push_back({flat_name(item["namespace"].text(), item["name"].required().text()), std::move(arguments),
                            json_text(item["call_id"])});
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      add(Role::tool, joined(item["output"]), place);
      conversation_.messages.back().call_id = json_text(item["call_id"]);
    } else if (type == "item_reference") {
      item.reject("must be the item itself, since Hearth finds only whole responses by id");
    } else {
      item.warn("is of a type that Hearth does not know, and is left out");
    }
  }

  std::map<std::string, ResponsesTool> tools;

 private:
  void read_tool(const Field& field, const ResponsesTool& tool, std::string_view about, const std::string& place) {
    std::string description(about);
    add_paragraph(description, field["description"].text());
    if (const std::string_view grammar = field["format"]["definition"].text(); !grammar.empty())
      add_paragraph(description, fmt::format("The input follows this grammar:\n{}", grammar));
    const std::string name = flat_name(tool.name_space, tool.name);
    conversation_.tools.push_back(
        make_tool(name, description, tool.custom ? Field(free_text_) : field["parameters"], place));
    tools[name] = tool;
  }

  void add(Role role, std::string content, const std::string& place) {
    conversation_.messages.push_back({.role = role, .content = std::move(content), .place = place});
  }

  chat::Conversation& conversation_;
  bool after_reasoning_ = false;
  // The parameters of a custom tool.
  Document free_text_{
      Json{{"type", "object"}, {"properties", {{"input", {{"type", "string"}}}}}, {"required", {"input"}}}};
};

Json echo(const Field& body, const std::string& model) {
  Json fields = {{"model", model}, {"tools", Json::array()},    {"tool_choice", "auto"}, {"parallel_tool_calls", true},
                 {"store", true},  {"metadata", Json::object()}};
  // The tools come last, since an object that grows copies what it holds.
  for (const char* key :
       {"tool_choice", "parallel_tool_calls", "store", "metadata", "instructions", "previous_response_id",
        "max_output_tokens", "temperature", "top_p", "reasoning", "text", "tools"}) {
    if (const Field field = body[key]) fields[key] = field.json();
  }
  return fields;
}

// A string is short for one message from the user.
Json user_item(const Json& text) { return {{"role", "user"}, {"content", text}}; }

// One screenshot would take the journal's room for hundreds of turns, and the model sees only a placeholder.
Json without_attachments(Json item) {
  for (const char* list : {"content", "output"}) {
    if (!item.contains(list) || !item[list].is_array()) continue;
    for (Json& part : item[list]) {
      if (!part.contains("type") || !part["type"].is_string()) continue;
      if (const std::string type = part["type"]; is_attachment(type)) part = {{"type", type}};
    }
  }
  return item;
}

}  // namespace

Call Responses::read(const Field& body, const Settings& settings) {
  scheduler::Request request;
  ResponsesReader reader(request.conversation);
  reader.read_tools(body["tools"], "tools");
  if (const auto instructions = body["instructions"].string()) {
    request.conversation.messages.push_back(
        {.role = Role::system, .content = std::string(*instructions), .place = "instructions"});
  }

  std::vector<std::string> items;
  if (const auto previous = body["previous_response_id"].string()) {
    auto found = transcripts_.find(std::string(*previous));
    if (!found)
      body["previous_response_id"].reject("names a response that was not found; it was not stored, or has expired");
    items = std::move(found).value_or(items);
  }
  for (const std::string& item : items) {
    // It was checked before it was stored.
    Document stored(parse_body(item).value_or(Json::object()));
    reader.read_item(Field(stored), "previous_response_id");
  }

  const Field input = body["input"];
  if (input.is_string()) {
    Document item(user_item(input.json()));
    reader.read_item(Field(item), "input");
  } else {
    size_t index = 0;
    for (const Field& item : input.items()) reader.read_item(item, place_of("input", index++));
  }
  if (request.conversation.messages.empty()) input.reject("must not be empty");
  if (body["background"].boolean().value_or(false)) body["background"].reject("is not supported");
  if (body["conversation"]) body["conversation"].reject("is not supported; use previous_response_id");

  read_effort(body["reasoning"]["effort"], request);
  read_options(body, settings.defaults, request);
  request.max_tokens = read_max_tokens(body["max_output_tokens"], settings.defaults);
  read_openai_tool_choice(body, request.rules);
  const Field format = body["text"]["format"];
  read_format(format, format["schema"], request);

  std::function<void(const std::string&, const Json&)> store;
  if (body["store"].boolean().value_or(true)) {
    // The input is written out only now, when nobody waits for a first token.
    store = [keep = transcripts_.keep, items = std::move(items), given = input.share()](const std::string& id,
                                                                                        const Json& output) mutable {
      if (given && given->is_string()) {
        items.push_back(dump(user_item(*given)));
      } else if (given) {
        for (const Json& item : *given) items.push_back(dump(without_attachments(item)));
      }
      for (const Json& item : output) items.push_back(dump(item));
      keep(id, items);
    };
  }
  auto responder =
      make_responses_responder(echo(body, read_model(body, settings)), std::move(reader.tools), std::move(store));
  return {std::move(request), std::move(responder)};
}

}  // namespace hearth::api
