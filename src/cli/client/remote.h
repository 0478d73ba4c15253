// Requests to an OpenAI-compatible server. Redirects are not followed, so the key goes to no other host. Safe from any
// thread.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "models/io/json.h"

namespace hearth::cli {

struct Remote {
  // As `hearth serve` prints it, as a client's settings spell it, or a bare HOST:PORT.
  std::string url = "http://127.0.0.1:8000";
  std::string api_key;

  // With a scheme, and without /v1.
  std::string base_url() const;
};

struct Failure {
  std::string message;  // may quote the server, but holds no control characters
  bool taken = false;   // the server had begun to answer, and had not refused
};

// Takes a piece of a successful response. While nothing arrives it is called every few milliseconds with an empty one.
// False closes the connection, which is no failure.
using Receiver = std::function<bool(std::string_view bytes)>;

// A POST of JSON, or a GET if `body` is empty.
Result<void, Failure> send(const Remote& remote, std::string_view path, const std::string& body,
                           const Receiver& receiver);

// The same for a short answer in JSON. It is a discarded value if it is none.
Result<models::Json> ask_json(const Remote& remote, std::string_view path, const std::string& body = "");

struct ServedModel {
  std::string name;
  int64_t context_tokens = 0;  // zero if the server does not say
  bool lacks_tools = false;    // false too if the server does not say
};

// The first of the server's models.
Result<ServedModel> ask_model(const Remote& remote);

}  // namespace hearth::cli
