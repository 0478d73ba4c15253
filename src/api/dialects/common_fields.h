// The parts of a request that every dialect spells alike. For the request's thread.
#pragma once

#include "api/dialects/content.h"
#include "api/dialects/dialect.h"

namespace hearth::api {

// The sampling fields, and chat_template_kwargs. Call it after all else that turns thinking on.
void read_options(const Field& body, const ReplyDefaults& defaults, scheduler::Request& request);
std::optional<size_t> read_max_tokens(const Field& count, const ReplyDefaults& defaults);
// The name to answer with.
std::string read_model(const Field& body, const Settings& settings);
// That of a tool, or of its namespace. It is required.
std::string read_name(const Field& name);
// As an explanation names an item of a list, such as "messages[3]".
std::string place_of(std::string_view list, size_t index);

std::vector<std::string> read_stop(const Field& stop);

// A name for how long to reason, from "none" up.
void read_effort(const Field& effort, scheduler::Request& request);
// An object whose type is text, json_object or json_schema. `details` has the schema. Call it after the tool choice.
void read_format(const Field& format, const Field& details, scheduler::Request& request);
// Holds the reply to this JSON schema, and shows it to the model.
void read_schema(const Field& schema, std::string_view description, scheduler::Request& request);
inline constexpr const char* kAnyObject = R"({"type": "object"})";

// With a blank line between the two, unless one is empty.
void add_paragraph(std::string& text, std::string_view more);
// A string as it is, and any other value as JSON.
std::string json_text(const Field& field);

// The items of a list of tools, after `earlier` others. It is rejected if there are too many.
std::vector<Field> tools_of(const Field& list, size_t earlier = 0);
// Reports a tool that the model is not given, such as one that runs on the servers of the API's maker.
void omit_tool(const Field& tool, std::string place);
// A function as OpenAI's chat API defines one, which is the form that the model knows.
chat::Tool make_tool(const std::string& name, std::string_view description, const Field& parameters, std::string place);

// Takes the definitions out of tools that join a conversation, and returns a text that shows them to the model. So the
// start of the prompt stays as it is.
std::string introduce_tools(std::span<chat::Tool> tools);

// Makes the text of a last message from the assistant the start of the reply. False if there is none, or it has calls.
bool continue_last_reply(chat::Conversation& conversation);
// The reply that the conversation ends with, or else a new one.
chat::Message& open_reply(chat::Conversation& conversation, const std::string& place);

}  // namespace hearth::api
