#include <nlohmann/json.hpp>

#include "api/dialects/built_in_tools.h"
#include "api/dialects/responses.h"
#include "api/json/status.h"
#include "base/clock.h"
#include "chat/exact_json.h"

namespace hearth::api {
namespace {

using chat::Delta;
using scheduler::Ending;

Json responses_usage(const explain::Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens},
          {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
          {"output_tokens", usage.completion_tokens},
          {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
}

class ResponsesResponder final : public Responder {
 public:
  ResponsesResponder(const std::string& id, Json echoed, std::map<std::string, ResponsesTool> tools,
                     StoreResponse store)
      : tools_(std::move(tools)),
        store_(std::move(store)),
        response_{{"id", std::string(kResponsePrefix) + id},
                  {"object", "response"},
                  {"created_at", unix_now()},
                  {"status", "in_progress"},
                  {"error", nullptr},
                  {"incomplete_details", nullptr},
                  {"output", Json::array()},
                  {"usage", nullptr}} {
    // With room for all, since an object that grows copies what it holds, and the tools are large.
    response_.get_ref<Json::object_t&>().reserve(response_.size() + echoed.size() + 1);
    for (auto& [key, value] : echoed.get_ref<Json::object_t&>()) response_[key] = std::move(value);
  }

  std::string id() const override { return response_["id"]; }

  std::string open(size_t /*prompt_tokens*/) override {
    const std::string created = event("response.created", {{"response", response_}});
    return created + keep_alive();
  }

  std::string keep_alive() override { return event("response.in_progress", {{"response", response_}}); }

  std::string on_event(const scheduler::Event& one, size_t /*choice*/) override {
    if (const auto* delta = std::get_if<Delta>(&one)) on(*delta);
    if (const auto* finished = std::get_if<scheduler::Finished>(&one)) finish(*finished);
    return std::exchange(frames_, {});
  }

  Json whole() override { return failure_.value_or(response_); }

 private:
  enum class Item { none, reasoning, message, function, custom, search, built_in };

  void on(const Delta& delta) {
    if (delta.kind == Delta::Kind::call) return start_call(delta.text, delta.call_id);
    if (delta.kind == Delta::Kind::reasoning && open_ != Item::reasoning) {
      start(Item::reasoning, "rs_", {{"type", "reasoning"}, {"summary", Json::array()}, {"content", Json::array()}});
    } else if (delta.kind == Delta::Kind::content && open_ != Item::message) {
      start(Item::message, "msg_", {{"type", "message"}, {"role", "assistant"}, {"content", Json::array()}});
    }
    text_ += delta.text;
    if (open_ == Item::reasoning) emit("reasoning_text.delta", {{"content_index", 0}, {"delta", delta.text}});
    if (open_ == Item::message)
      emit("output_text.delta", {{"content_index", 0}, {"delta", delta.text}, {"logprobs", Json::array()}});
    if (open_ == Item::function) emit("function_call_arguments.delta", {{"delta", delta.text}});
  }

  void start_call(const std::string& name, const std::string& id) {
    const auto known = tools_.find(name);
    const ResponsesTool tool = known == tools_.end() ? ResponsesTool{"", name} : known->second;
    if (tool.kind == ResponsesTool::Kind::search) {
      return start(Item::search, "tsc_",
                   {{"type", "tool_search_call"},
                    {"call_id", "call_" + id},
                    {"execution", "client"},
                    {"arguments", Json::object()}});
    }
    if (tool.kind == ResponsesTool::Kind::built_in) {
      Json item = built_in_call(name, "");
      item["call_id"] = "call_" + id;
      start(Item::built_in, "bc_", std::move(item));
      built_in_ = name;
      return;
    }
    const bool custom = tool.kind == ResponsesTool::Kind::custom;
    Json item = {{"type", custom ? "custom_tool_call" : "function_call"},
                 {"call_id", "call_" + id},
                 {"name", tool.name},
                 {custom ? "input" : "arguments", ""}};
    if (!tool.name_space.empty()) item["namespace"] = tool.name_space;
    start(custom ? Item::custom : Item::function, custom ? "ctc_" : "fc_", std::move(item));
  }

  void start(Item kind, const char* id_prefix, Json item) {
    stop("completed");
    open_ = kind;
    item_ = std::move(item);
    item_.update({{"id", item_id(id_prefix, id(), response_["output"].size())}, {"status", "in_progress"}});
    frames_ += event("response.output_item.added", {{"output_index", response_["output"].size()}, {"item", item_}});
    if (kind == Item::reasoning || kind == Item::message)
      emit("content_part.added", {{"content_index", 0}, {"part", part()}});
  }

  Json part() const {
    if (open_ == Item::reasoning) return {{"type", "reasoning_text"}, {"text", text_}};
    return {{"type", "output_text"}, {"text", text_}, {"annotations", Json::array()}};
  }

  void stop(const char* status) {
    if (open_ == Item::none) return;
    if (open_ == Item::function) {
      item_["arguments"] = text_;
      emit("function_call_arguments.done", {{"name", item_["name"]}, {"arguments", text_}});
    } else if (open_ == Item::search) {
      if (Json arguments = chat::parse_arguments(text_); arguments.is_object())
        item_["arguments"] = std::move(arguments);
    } else if (open_ == Item::built_in) {
      item_.update(built_in_call(built_in_, text_));
    } else if (open_ == Item::custom) {
      item_["input"] = custom_input(text_);
      emit("custom_tool_call_input.delta", {{"delta", item_["input"]}});
      emit("custom_tool_call_input.done", {{"input", item_["input"]}});
    } else {
      item_["content"].push_back(part());
      Json done = {{"content_index", 0}, {"text", text_}};
      if (open_ == Item::message) done["logprobs"] = Json::array();
      emit(open_ == Item::message ? "output_text.done" : "reasoning_text.done", done);
      emit("content_part.done", {{"content_index", 0}, {"part", part()}});
    }
    item_["status"] = status;
    frames_ += event("response.output_item.done", {{"output_index", response_["output"].size()}, {"item", item_}});
    response_["output"].push_back(item_);
    open_ = Item::none;
    text_.clear();
  }

  void finish(const scheduler::Finished& finished) {
    const char* status = finished.broken() ? "failed" : finished.ending == Ending::length ? "incomplete" : "completed";
    // A client would run a call that was reported as done, so one that broke off is not.
    const bool in_call = open_ != Item::none && open_ != Item::reasoning && open_ != Item::message;
    const bool cut_off = in_call && finished.ending == Ending::length && !chat::parse_json(text_).is_object();
    if (!finished.broken() && !cut_off) stop(in_call ? "completed" : status);
    response_["status"] = status;
    response_["usage"] = responses_usage(finished.usage);
    if (finished.ending == Ending::length) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    if (finished.broken()) response_["error"] = {{"code", "server_error"}, {"message", finished.detail}};
    failure_ = openai_failure(finished);
    if (store_ && !failure_) store_(response_["id"], response_["output"], finished.report.conversation);
    const Json report = report_json(finished.report);
    frames_ += event(std::string("response.") + status, {{"response", response_}, {"hearth", report}});
    response_["hearth"] = report;
  }

  // An event about the open item.
  void emit(const char* type, Json fields) {
    fields.update({{"item_id", item_["id"]}, {"output_index", response_["output"].size()}});
    frames_ += event(std::string("response.") + type, fields);
  }

  std::string event(const std::string& type, const Json& fields) {
    Json data = {{"type", type}, {"sequence_number", sequence_++}};
    data.update(fields);
    return sse(data, type);
  }

  const std::map<std::string, ResponsesTool> tools_;
  StoreResponse store_;
  Json response_;
  std::optional<Json> failure_;
  Item open_ = Item::none;
  Json item_;
  std::string built_in_;  // the tool of an open item of that kind
  std::string text_;
  std::string frames_;
  size_t sequence_ = 0;
};

}  // namespace

std::unique_ptr<Responder> make_responses_responder(const std::string& id, Json echoed,
                                                    std::map<std::string, ResponsesTool> tools, StoreResponse store) {
  return std::make_unique<ResponsesResponder>(id, std::move(echoed), std::move(tools), std::move(store));
}

}  // namespace hearth::api
