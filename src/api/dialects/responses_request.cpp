#include <nlohmann/json.hpp>

#include "api/dialects/attachments.h"
#include "api/dialects/built_in_tools.h"
#include "api/dialects/common_fields.h"
#include "api/dialects/responses.h"

namespace hearth::api {
namespace {

using chat::Role;

constexpr const char* kToolSearch = "tool_search";
constexpr std::string_view kClientTools[] = {"local_shell", "shell", "apply_patch"};
// What tools did on OpenAI's servers.
constexpr std::string_view kRecords[] = {"web_search_call", "file_search_call", "code_interpreter_call",
                                         "mcp_call",        "mcp_list_tools",   "mcp_approval_request",
                                         "program",         "program_output",   "computer_call",
                                         "clock_call",      "clock_call_output"};

// The built-in tool whose name and this suffix make the item's type. Empty if there is none.
std::string_view client_tool_of(std::string_view type, std::string_view suffix) {
  const std::string_view tool = type.ends_with(suffix) ? type.substr(0, type.size() - suffix.size()) : "";
  return std::ranges::count(kClientTools, tool) > 0 ? tool : "";
}

bool is_client_tool(const Field& tool) {
  return std::ranges::count(kClientTools, tool["type"].text()) > 0 &&
         tool["environment"]["type"].string().value_or("local") == "local";
}

std::string joined(const Field& content) { return read_content(content, "\n\n"); }

bool is_client_search(const Field& tool) {
  return tool["type"].text() == kToolSearch && tool["execution"].text() == "client";
}

class ResponsesReader {
 public:
  explicit ResponsesReader(chat::Conversation& conversation) : conversation_(conversation) {}

  void read_tools(const Field& list, const std::string& list_place, const std::string& name_space = {},
                  std::string_view about = {}) {
    size_t index = 0;
    const std::vector<Field> fields = tools_of(list, conversation_.tools.size());
    // Without a search that the client runs, the model could never find a deferred tool.
    hides_deferred_ = hides_deferred_ || (list_place == "tools" && std::ranges::any_of(fields, is_client_search));
    for (const Field& field : fields) {
      const std::string place = place_of(list_place, index++);
      const std::string_view type = field.required()["type"].string().value_or("function");
      if (type == "namespace") {
        read_tools(field["tools"], place + ".tools", read_name(field["name"]), field["description"].text());
      } else if (type == "function" || type == "custom") {
        if (hides_deferred_ && field["defer_loading"].boolean().value_or(false)) continue;
        read_tool(field, {name_space, read_name(field["name"]), type == "custom" ? Kind::custom : Kind::function},
                  std::exchange(about, {}), place);
      } else if (is_client_search(field)) {
        read_tool(field, {"", kToolSearch, Kind::search}, "", place);
      } else if (is_client_tool(field)) {
        const std::string name(type);
        conversation_.tools.push_back(*make_built_in_tool(type, name, place));
        tools[name] = {"", name, Kind::built_in};
      } else {
        omit_tool(field, place);
      }
    }
  }

  // A reply is its reasoning, its text and its calls, each an item of its own.
  void read_item(const Field& item, const std::string& place) {
    const std::string_view type = item.required()["type"].string().value_or("message");
    item.attachments().place = place;
    const bool after_reasoning = std::exchange(after_reasoning_, type == "reasoning");
    if (type == "message") {
      const Role role = read_role(item["role"]);
      if (role == Role::assistant) {
        open_reply(conversation_, place).content += read_content(item["content"], "");
      } else {
        // Reasoning alone is what Codex keeps of a reply interrupted in its text. Taken for the whole reply, it would
        // say that the model answered nothing, and leave no gap in which to restore the text.
        if (after_reasoning) conversation_.messages.pop_back();
        add(role, joined(item["content"]), place);
      }
    } else if (type == "reasoning") {
      std::string text = joined(item["content"]);
      if (text.empty()) text = joined(item["summary"]);
      if (text.empty() && item["encrypted_content"])
        omit(item, "item", "it is reasoning that only its provider can decrypt");
      conversation_.messages.push_back({.role = Role::assistant, .reasoning = std::move(text), .place = place});
    } else if (type == "function_call" || type == "custom_tool_call") {
      std::string arguments =
          type == "function_call" ? json_text(item["arguments"]) : custom_arguments(item["input"].text());
      open_reply(conversation_, place)
          .calls.push_back({flat_name(item["namespace"].text(), item["name"].required().text()), std::move(arguments),
                            json_text(item["call_id"])});
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      add(Role::tool, joined(item["output"]), place);
      conversation_.messages.back().call_id = json_text(item["call_id"]);
    } else if (type == "tool_search_call") {
      open_reply(conversation_, place)
          .calls.push_back({kToolSearch, json_text(item["arguments"]), json_text(item["call_id"])});
    } else if (type == "tool_search_output") {
      const std::span<chat::Tool> found = read_later_tools(item, place);
      add(Role::tool, found.empty() ? "No tools were found." : introduce_tools(found), place);
      conversation_.messages.back().call_id = json_text(item["call_id"]);
    } else if (type == "additional_tools") {
      const std::span<chat::Tool> more = read_later_tools(item, place);
      const bool begun =
          std::ranges::any_of(conversation_.messages, [](const auto& one) { return one.role != Role::system; });
      if (begun && !more.empty()) add(Role::system, introduce_tools(more), place);
    } else {
      read_built_in_item(item, type, place);
    }
  }

  std::map<std::string, ResponsesTool> tools;

 private:
  using Kind = ResponsesTool::Kind;

  void read_built_in_item(const Field& item, std::string_view type, const std::string& place) {
    if (const std::string_view caller = client_tool_of(type, "_call"); !caller.empty()) {
      open_reply(conversation_, place)
          .calls.push_back({std::string(caller), built_in_arguments(caller, item), json_text(item["call_id"])});
    } else if (const std::string_view tool = client_tool_of(type, "_call_output"); !tool.empty()) {
      add(Role::tool, built_in_output(tool, item), place);
      conversation_.messages.back().call_id = json_text(item.either("call_id", "id"));
    } else if (std::ranges::count(kRecords, type) > 0) {
      open_reply(conversation_, place).content += read_record(item);
    } else if (type == "computer_call_output") {
      add(Role::tool, read_part(item["output"]), place);
    } else if (type == "mcp_approval_response" || type == "current_time_reminder") {
      add(Role::user, read_record(item), place);
    } else if (type == "compaction") {
      add(Role::user, omit(item, "item", "it is a summary of earlier turns that only its provider can decrypt"), place);
    } else {
      // Clients keep items of their own in a history, which are nothing to the model.
      omit(item, "item", "this server cannot read an item of its type");
    }
  }

  void read_tool(const Field& field, const ResponsesTool& tool, std::string_view about, const std::string& place) {
    std::string description(about);
    add_paragraph(description, field["description"].text());
    const std::string name = flat_name(tool.name_space, tool.name);
    chat::Tool& added = conversation_.tools.emplace_back(
        tool.kind == Kind::custom ? make_custom_tool(name, description, field["format"]["definition"].text(), place)
                                  : make_tool(name, description, field["parameters"], place));
    added.strict = field["strict"].boolean().value_or(false);
    tools[name] = tool;
  }

  std::span<chat::Tool> read_later_tools(const Field& item, const std::string& place) {
    const size_t before = conversation_.tools.size();
    hides_deferred_ = false;
    read_tools(item["tools"], place + ".tools");
    return std::span(conversation_.tools).subspan(before);
  }

  void add(Role role, std::string content, const std::string& place) {
    conversation_.messages.push_back({.role = role, .content = std::move(content), .place = place});
  }

  chat::Conversation& conversation_;
  bool after_reasoning_ = false;
  bool hides_deferred_ = false;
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

// As read_image() tells a file that was sent as an image.
bool holds_document(const Json& part) {
  const auto url = part.find("image_url");
  return url != part.end() && url->is_string() && is_document_url(url->get_ref<const std::string&>());
}

// One screenshot would take the journal's room for hundreds of turns, so it is kept only if the model sees it.
Json without_attachments(Json item, bool sees_images) {
  for (const char* list : {"content", "output"}) {
    if (!item.contains(list) || !item[list].is_array()) continue;
    for (Json& part : item[list]) {
      if (!part.contains("type") || !part["type"].is_string()) continue;
      if (const std::string type = part["type"];
          is_recording(type) || (is_image(type) && !sees_images && !holds_document(part)))
        part = {{"type", type}};
    }
  }
  return item;
}

// The text of each stored item that the input refers to, by its index there.
std::map<size_t, std::string> resolve_references(const std::vector<Field>& input, const Transcripts& transcripts) {
  StoredItems stored(transcripts);
  std::map<size_t, std::string> resolved;
  for (size_t i = input.size(); i-- > 0;) {
    const Field& item = input[i];
    const bool is_reference = item["type"] ? item["type"].text() == "item_reference" : item["id"] && !item["role"];
    if (!is_reference) continue;
    const std::string* text = stored.find(item["id"].required().text());
    if (text == nullptr) {
      item["id"].reject("names an item that was not found; its response was not stored, or has expired");
      break;
    }
    resolved[i] = *text;
  }
  return resolved;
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
  const auto read_stored = [&](const std::string& item, const std::string& place) {
    // It was checked before it was stored.
    Document stored = body.adopt(parse_body(item).value_or(Json::object()));
    reader.read_item(Field(stored), place);
    // Its files count against the request's limits.
    if (stored.fault)
      body["previous_response_id"].reject("brings in an item whose " + stored.fault->message, stored.fault->kind);
  };
  for (const std::string& item : items) read_stored(item, "previous_response_id");

  const Field input = body["input"];
  const std::vector<Field> listed = input.is_string() ? std::vector<Field>() : input.items();
  std::map<size_t, std::string> referred = resolve_references(listed, transcripts_);
  for (size_t i = 0; i < listed.size(); ++i) {
    const std::string place = place_of("input", i);
    referred.contains(i) ? read_stored(referred[i], place) : reader.read_item(listed[i], place);
  }
  if (input.is_string()) {
    Document item(user_item(input.json()));
    reader.read_item(Field(item), "input");
  }
  if (request.conversation.messages.empty()) input.reject("must not be empty");
  if (body["background"].boolean().value_or(false)) body["background"].reject("is not supported");
  if (body["conversation"]) body["conversation"].reject("is not supported; use previous_response_id");

  read_effort(body["reasoning"]["effort"], request);
  read_options(body, settings.defaults, request);
  request.max_tokens = read_max_tokens(body["max_output_tokens"], settings.defaults);
  read_openai_tool_choice(body, request.rules);
  const Field format = body["text"]["format"];
  read_format(format, format, request);

  StoreResponse store;
  if (body["store"].boolean().value_or(true)) {
    // The input is written out only now, when nobody waits for a first token.
    store = [sees_images = body.attachments().wanted, keep = transcripts_.keep, items = std::move(items),
             referred = std::move(referred),
             given = input.share()](const std::string& id, const Json& output, const Hash& conversation) mutable {
      if (given && given->is_string()) {
        items.push_back(dump(user_item(*given)));
      } else if (given) {
        for (size_t i = 0; i < given->size(); ++i) {
          items.push_back(referred.contains(i) ? referred[i] : dump(without_attachments((*given)[i], sees_images)));
        }
      }
      for (const Json& item : output) items.push_back(dump(item));
      keep(id, items, conversation);
    };
  }
  auto responder = make_responses_responder(settings.id, echo(body, read_model(body, settings)),
                                            std::move(reader.tools), std::move(store));
  return {std::move(request), std::move(responder)};
}

}  // namespace hearth::api
