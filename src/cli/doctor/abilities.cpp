#include "cli/doctor/abilities.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "chat/json_text.h"

namespace hearth::cli {
namespace {

using chat::Role;

constexpr size_t kAnswerTokens = 64;
// A model may say what it is about to do before it calls a tool.
constexpr size_t kCallTokens = 256;
constexpr size_t kReasoningTokens = 512;
constexpr size_t kQuotedBytes = 80;

constexpr const char* kTicketQuestion = "What is the current ticket id?";
constexpr const char* kParameters =
    R"({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]})";

chat::Message ticket_system(std::string_view id) {
  return {Role::system, fmt::format("You are a helpful assistant.\nThe current ticket id: {}\nAnswer briefly.", id)};
}

chat::Tool parcel_tool() {
  return {.name = "count_parcels",
          .definition = fmt::format(R"({{"type": "function", "function": {{"name": "count_parcels", "description": )"
                                    R"("Returns the number of parcels that wait in a city.", "parameters": {}}}}})",
                                    kParameters),
          .parameters = kParameters};
}

bool says(const TurnResult& answer, std::string_view text) {
  return answer.reply.content.find(text) != std::string::npos;
}

std::string quoted(const std::string& text) {
  std::string start = text.substr(0, kQuotedBytes);
  return fmt::format("\"{}{}\"", take_utf8(start), text.size() > kQuotedBytes ? "..." : "");
}

bool asks_for_oslo(const chat::ToolCall& call) {
  const auto arguments = chat::parse_json(call.arguments);
  const auto city = arguments.find("city");
  return call.name == parcel_tool().name && city != arguments.end() && city->is_string() &&
         upper_case(city->get<std::string>()).find("OSLO") != std::string::npos;
}

}  // namespace

Result<Finding> Abilities::answer() {
  const auto answer = ask({.messages = {ticket_system("6158"), {Role::user, kTicketQuestion}}, .thinking = false}, 1);
  HEARTH_TRY(answer);
  if (says(*answer, "6158")) return Finding{Verdict::ok, "the model repeated a value from its system text"};
  if (traits_.is_synthetic) return Finding{Verdict::skipped, "a synthetic model's text is noise"};
  return Finding{Verdict::failed,
                 fmt::format("asked for the 6158 in its system text, the model said {}", quoted(answer->reply.content)),
                 suspects()};
}

Result<Finding> Abilities::tools() {
  if (!traits_.has_tools) {
    return Finding{Verdict::warning, "this model's chat format has no tool calls",
                   "It can chat. A coding agent needs a model with tools, such as qwen3.5-4b or smollm3-3b."};
  }
  const auto fault = try_tool(traits_.thinks, 10);
  HEARTH_TRY(fault);
  if (fault->empty()) return Finding{Verdict::ok, "the model called a tool, and answered from its result"};
  if (traits_.thinks && try_tool(false, 20) == "") {
    return Finding{Verdict::failed, *fault, "It works without reasoning, so serve with --no-thinking."};
  }
  return Finding{Verdict::failed, *fault, suspects()};
}

Result<Finding> Abilities::note() {
  if (options_.prompting.stabilize == chat::Stabilize::off) return Finding{Verdict::skipped, "--stabilize is off"};
  chat::Conversation conversation{.messages = {ticket_system("4417"), {Role::user, "What is the capital of France?"}},
                                  .thinking = false};
  const auto first = ask(conversation, 30);
  HEARTH_TRY(first);
  conversation.messages[0] = ticket_system("9023");
  conversation.messages.insert(conversation.messages.end(), {first->reply, {Role::user, kTicketQuestion}});
  const auto second = ask(conversation, 31);
  HEARTH_TRY(second);
  if (second->finished.report.stabilized_lines == 0) {
    return Finding{Verdict::skipped, "the changed system text reached the model whole, and not in a note"};
  }
  if (says(*second, "9023")) return Finding{Verdict::ok, "the model answered with the value that a note gave it"};
  return Finding{Verdict::failed,
                 fmt::format("a note changed 4417 to 9023, and the model said {}", quoted(second->reply.content)),
                 "Serve with --stabilize off. A changed system text is then computed again, and is always heeded."};
}

Result<TurnResult> Abilities::ask(const chat::Conversation& conversation, uint64_t seed) {
  const size_t reasoning = conversation.thinking == true ? kReasoningTokens : 0;
  // A presence penalty would keep the model from repeating a digit.
  scheduler::Request request{.conversation = conversation,
                             .sampling = {.temperature = 0, .presence_penalty = 0, .seed = seed},
                             .max_tokens = reasoning + (conversation.tools.empty() ? kAnswerTokens : kCallTokens)};
  if (reasoning > 0) request.rules.thinking_budget = reasoning;
  return run_turn(service_, std::move(request));
}

Result<std::string> Abilities::try_tool(bool thinking, uint64_t seed) {
  chat::Conversation conversation{.messages = {{Role::user, "How many parcels wait in Oslo? Use the tool."}},
                                  .tools = {parcel_tool()},
                                  .thinking = thinking};
  const auto call = ask(conversation, seed);
  HEARTH_TRY(call);
  const std::vector<chat::ToolCall>& calls = call->reply.calls;
  if (calls.empty()) return fmt::format("told to use a tool, the model said {}", quoted(call->reply.content));
  if (!asks_for_oslo(calls[0])) {
    return fmt::format("asked about Oslo, the model called {}", quoted(calls[0].name + " " + calls[0].arguments));
  }
  conversation.messages.push_back(call->reply);
  conversation.messages.insert(conversation.messages.end(), calls.size(), {Role::tool, R"({"parcels": 731})"});
  const auto answer = ask(conversation, seed + 1);
  HEARTH_TRY(answer);
  if (says(*answer, "731")) return "";
  return fmt::format("the tool's result was 731, and the model said {}", quoted(answer->reply.content));
}

// The flags that change the model's arithmetic.
std::string Abilities::suspects() const {
  std::string flags;
  if (options_.kv_type != engine::KvType::f16) flags += "--kv-cache-dtype f16, ";
  if (options_.draft != scheduler::Draft::none) flags += "--draft none, ";
  flags += traits_.on_gpu ? "--gpu-layers 0" : options_.model.own_kernels ? "--kernels ggml" : "--kernels hearth";
  return fmt::format("Try {}. If that does not help, choose a larger :QUANT, or a larger model that is tuned for chat.",
                     flags);
}

}  // namespace hearth::cli
