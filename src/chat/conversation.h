// What every API dialect is turned into. All text is valid UTF-8. Plain values, for any thread.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/image.h"
#include "base/people.h"

namespace hearth::chat {

// The values are stored.
enum class Role { system, user, assistant, tool };

struct ToolCall {
  std::string name;
  std::string arguments;  // JSON text, or whatever a client made of it
  std::string id;         // as the client returned it, if it did
};

struct Message {
  Role role = Role::user;
  std::string content;
  std::optional<std::string> reasoning;
  std::vector<ToolCall> calls;
  // Where the request had it, such as "messages[3]", "system" or "input[2]". Only explanations use it, and name the
  // index when it is empty.
  std::string place;
  std::string call_id;                  // of the call that a tool's message answers, if the client says
  std::vector<std::string> image_urls;  // only in Hearth's own client; the server has them in Conversation::images
};

struct Tool {
  std::string name;
  std::string definition;  // as the model is shown it; empty when a message introduces it instead
  std::string parameters;  // its JSON schema
  std::string place;       // as for a message: "tools[2]"
  bool strict = false;     // its arguments must match the schema
};

enum class ReasoningHistory {
  keep,         // earlier reasoning stays in the prompt, so that a new user message changes nothing before it
  as_template,  // it goes at each new user message
};

// Which of a client's rewrites the stabiliser hides from the cache. Each mode includes those before it.
enum class Stabilize {
  off,
  ids,     // lines of system text that changed only in a labelled id, a date or a time
  agents,  // what agents rewrite as they work, where obeying would be slow
  all,     // the same whatever it would cost, also without tools, and cleared tool results
};
inline constexpr std::array<std::string_view, 4> kStabilizeNames = {"off", "ids", "agents", "all"};

// What a request says about its sender. A hash is zero where the request is silent.
struct Caller {
  Hash user;
  Hash api_key;       // only on a server that does not check it
  Hash conversation;  // a resumed conversation may get a new one
  PersonId person = PersonId::anyone();

  bool operator==(const Caller&) const = default;
  // These go only by what both requests say, but that a named person is nobody else.
  bool is_other_person(const Caller& other) const;
  bool is_other_conversation(const Caller& other) const;
  // Equal for two requests only if they say all the same about who sent them.
  Hash author() const;
};

struct Conversation {
  std::vector<Message> messages;
  std::vector<Tool> tools;
  std::optional<bool> thinking;  // nothing: the model's default
  std::optional<ReasoningHistory> reasoning_history;
  std::string reply_start;   // words that the reply goes on from; only without thinking
  std::string reply_schema;  // shown to the model just before the reply
  std::string effort;        // the client's name for how long to reason, in lower case, if it gave one
  Images images;             // each stands where a message has its image_reference()
  Caller caller;
  Person person = Person::anyone();
  Hash new_id;         // if set, the id that it gets if it begins a conversation; the choices of one request share it
  std::string client;  // the program that sent it, and the name of the model that it went to
  std::string model;
  std::optional<Stabilize> stabilize;  // nothing: the server's mode
  std::string template_variables;      // chat_template_kwargs: a JSON object, or empty
};

// The text that stands for an image in a message. So every hash and comparison of messages covers their images. Where
// the request lacks the image, it is ordinary text.
std::string image_reference(const Image& image);
// All that has the form of one, in order, as views of the text.
std::vector<std::string_view> image_references(std::string_view text);

// Of all that the model could be shown.
size_t text_bytes(const Conversation& conversation);

// What an editor sends beside the text before its cursor.
struct Infill {
  struct File {
    std::string name;
    std::string text;
  };

  std::string suffix;
  std::vector<File> files;
};

enum class ToolChoice { automatic, none, required };

// What a request demands of its reply.
struct ReplyRules {
  ToolChoice tool_choice = ToolChoice::automatic;
  std::optional<std::vector<std::string>> allowed_tools;  // nothing: all of them
  bool parallel_calls = true;
  bool only_listed_tools = false;  // the prompt may show tools that cannot be called
  std::optional<std::string> json_schema;
  bool strict = false;                    // a keyword of that schema that cannot be enforced is an error
  std::optional<size_t> thinking_budget;  // in tokens
  bool loop_guard = true;
};

// Those that the rules let a reply call.
std::vector<Tool> callable_tools(const std::vector<Tool>& tools, const ReplyRules& rules);

// A piece of a reply, in the order written.
struct Delta {
  enum class Kind {
    reasoning,
    content,
    call,       // a tool call begins; the text is its name
    arguments,  // more of the latest call's JSON
  };

  Kind kind;
  std::string text;
  std::string call_id;  // when a call begins: random hex digits, which each API puts after its own prefix

  bool operator==(const Delta&) const = default;
};

void apply(const Delta& delta, Message& message);

}  // namespace hearth::chat
