// What each HTTP API provides: a reader of its requests, and a writer of its replies, which is for one thread.
#pragma once

#include <memory>

#include "api/http/listener.h"
#include "api/json/field.h"

namespace hearth::api {

using scheduler::ReplyDefaults;

inline constexpr const char* kJson = "application/json";
// After a 503.
inline constexpr size_t kRetrySeconds = 2;

// Writes one reply in one dialect. The streamed and the whole form come from the same events.
class Responder {
 public:
  virtual ~Responder() = default;

  // The response's id, as the client sees it.
  virtual std::string id() const = 0;

  // These three return the events of a stream to write, which may be none.
  virtual std::string open(size_t prompt_tokens) = 0;
  virtual std::string on_event(const scheduler::Event& event, size_t choice) = 0;
  // A real event that says nothing. Some clients do not count comments as signs of life.
  virtual std::string keep_alive() = 0;

  // The body for a request that is not streamed, after the last event.
  virtual Json whole() = 0;
};

struct Call {
  scheduler::Request request;
  std::unique_ptr<Responder> responder;
  size_t choices = 1;  // replies to the same prompt; none for a request that only has its model loaded
};

// What the server puts in where a request is silent.
struct Settings {
  std::string model;
  ReplyDefaults defaults;
  bool names_itself = false;     // a response gives `model`, and not the name that was asked for
  std::string id = random_id();  // of the response, after its API's prefix
};

// One HTTP API. Safe from any thread.
class Dialect {
 public:
  virtual ~Dialect() = default;

  // Faults go to the body's document. The call does not need the document to last.
  virtual Call read(const Field& body, const Settings& settings) = 0;
  virtual Json error(int status, const Refusal& refusal) const = 0;
  virtual const char* stream_type() const { return "text/event-stream"; }
};

HttpResponse json_response(int status, const Json& body);
HttpResponse error_response(const Dialect& dialect, const HttpError& error);
HttpResponse error_response(const Dialect& dialect, const Refusal& refusal);
// The words of an error response, in any dialect.
std::string error_message(const HttpResponse& response);

// Never throws: bytes that are not UTF-8 become U+FFFD.
std::string dump(const Json& json);
std::string sse(const Json& data, std::string_view event = {});

}  // namespace hearth::api
