// HTTP as plain values. Only listener.cpp knows the library behind them. Handlers run on the threads of their
// connections.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace hearth::api {

// A request that is turned away before any dialect has read it.
struct HttpError {
  int status = 400;
  std::string message;
  size_t retry_after = 0;  // seconds; zero for no such header
};

struct HttpRequest {
  std::string method;
  std::string path;
  std::string version;                                      // such as "HTTP/1.1"
  std::string peer;                                         // a numeric address
  std::map<std::string, std::string, std::less<>> headers;  // by lower-case name
  std::map<std::string, std::string, std::less<>> query;
  // Only for a POST, and only once. A body that is not asked for is never held in memory.
  std::function<Result<std::string, HttpError>()> read_body;
  // Stays valid until the response has been written.
  std::function<bool()> connected;

  // Empty when it is absent.
  std::string_view header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;
// Returns false once the client has gone.
using Write = std::function<bool(std::string_view)>;

struct HttpResponse {
  int status = 200;
  std::string content_type;
  std::string body;
  HttpHeaders headers;
  // In place of the body, to write one piece by piece. If it returns false, the connection is broken off.
  std::function<bool(const Write&)> stream;
  // Only for a refusal, and for the log: the field that was at fault, which may be empty.
  std::optional<std::string> refused_field;
};

struct HttpOptions {
  std::string host;
  int port = 0;
  uint64_t largest_body = 0;  // zero: no limit
  size_t most_connections = 0;
};

// Both are called on the connections' threads.
struct HttpHandlers {
  std::function<HttpResponse(const HttpRequest&)> answer;
  // For what is not HTTP that can be answered, and for an answer that threw.
  std::function<HttpResponse(std::string_view path, const HttpError&)> refuse;
};

// Gives each connection a thread.
class HttpListener {
 public:
  static Result<std::unique_ptr<HttpListener>> bind(const HttpOptions& options);
  // Gives the open connections a moment to end, and then cuts them.
  ~HttpListener();

  void start(HttpHandlers handlers);
  int port() const;
  std::string address() const;  // numeric

 private:
  class Library;
  explicit HttpListener(std::unique_ptr<Library> library);

  std::unique_ptr<Library> library_;
};

// What a handler may see of a header that was sent with this value, since some versions of the library decode "%41".
std::string as_received(const std::string& header_value);

}  // namespace hearth::api
