#include "api/http/listener.h"

#include <httplib.h>

#include "api/http/addresses.h"
#include "api/http/connections.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

namespace hearth::api {
namespace {

// A connection on which nothing comes for this long is closed, between requests or in the middle of one.
constexpr time_t kIdleSeconds = 5;
// A client that stops reading for this long has gone.
constexpr auto kWriteTimeout = std::chrono::minutes(5);
// httplib matches a path with std::regex, which takes stack for each character.
constexpr size_t kLongestPath = 512;

// httplib's own pool can leave one of a burst of connections queued behind streams that last for minutes.
class Threads final : public httplib::TaskQueue {
 public:
  Threads(size_t most, int port) : connections_(most, port) {}
  bool enqueue(std::function<void()> serve) override { return connections_.add(std::move(serve)); }
  void shutdown() override { connections_.close(); }

 private:
  Connections connections_;
};

// Turns off what httplib would do by itself after a handler has returned.
void simplify(httplib::Request& request) {
  // A compressor would hold back the spaces that keep a waiting client alive.
  request.headers.erase("Accept-Encoding");
  request.ranges.clear();
  // Without a length, it would discard the connection's next request as this one's body.
  if (!request.has_header("Content-Length") && !request.has_header("Transfer-Encoding"))
    request.set_header("Content-Length", "0");
}

HttpRequest plain(const httplib::Request& from) {
  HttpRequest request{.method = from.method, .path = from.path, .version = from.version, .peer = from.remote_addr};
  for (const auto& [name, value] : from.headers) request.headers.emplace(lower_case(name), value);
  request.query.insert(from.params.begin(), from.params.end());
  request.connected = std::not_fn(from.is_connection_closed);
  return request;
}

void send(HttpResponse from, httplib::Response& response) {
  response.status = from.status;
  for (const auto& [name, value] : from.headers) response.set_header(name, value);
  if (!from.stream) {
    if (!from.content_type.empty()) response.set_content(std::move(from.body), from.content_type);
    return;
  }
  response.set_chunked_content_provider(
      from.content_type, [stream = std::move(from.stream)](size_t /*offset*/, httplib::DataSink& sink) {
        // httplib guards its handlers, but not this.
        try {
          // An empty chunk would end the body.
          if (!stream([&](std::string_view text) { return text.empty() || sink.write(text.data(), text.size()); }))
            return false;
        } catch (const std::exception& error) {
          log::warn("a reply broke off: {}", error.what());
          return false;
        }
        sink.done();
        return true;
      });
}

// httplib would go on, and take the rest of a request that it could not read for a new one.
void send_and_close(HttpResponse from, httplib::Response& response) {
  response.status = from.status;
  const size_t size = from.body.size();
  response.set_content_provider(
      size, from.content_type,
      [body = std::move(from.body)](size_t /*offset*/, size_t /*size*/, httplib::DataSink& sink) {
        sink.write(body.data(), body.size());
        return false;
      });
}

// httplib discards an unread body after the response, and can lose the start of the next request with it.
void leave_unread(const httplib::Request& request, httplib::Response& response) {
  const bool has_body = request.has_header("Transfer-Encoding") || request.get_header_value_u64("Content-Length") > 0;
  // After an error it says this by itself.
  if (has_body && response.status < 400) response.set_header("Connection", "close");
}

Result<std::string, HttpError> read_body(const httplib::Request& request, const httplib::Response& response,
                                         const httplib::ContentReader& read, uint64_t largest) {
  const auto refuse = [](int status, std::string message) {
    return tl::unexpected(HttpError{status, std::move(message)});
  };
  if (request.is_multipart_form_data()) return refuse(400, "the body must be JSON, not a form");
  std::string body;
  bool fits = request.get_header_value_u64("Content-Length") <= largest;
  if (fits && read([&](const char* data, size_t size) { return fits = body.append(data, size).size() <= largest; }))
    return body;
  if (!fits) return refuse(413, fmt::format("the body is larger than {} (--max-request-bytes)", format_size(largest)));
  if (response.status == 415) return refuse(415, "the body's Content-Encoding is not supported; send it uncompressed");
  return refuse(400, fmt::format("the body broke off or could not be decoded after {} bytes", body.size()));
}

}  // namespace

class HttpListener::Library {
 public:
  explicit Library(const HttpOptions& options)
      : largest_body_(options.largest_body == 0 ? UINT64_MAX : options.largest_body) {
    http_.new_task_queue = [this, most = options.most_connections] { return new Threads(most, port); };
    // httplib's default, SO_REUSEPORT, would let a second server take half of this one's requests.
    http_.set_socket_options([this](socket_t made) {
      const int on = 1;
      setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
      socket_ = made;
    });
    http_.set_tcp_nodelay(true).set_write_timeout(kWriteTimeout);
    http_.set_read_timeout(kIdleSeconds).set_keep_alive_timeout(kIdleSeconds);
    // read_body has the limit. httplib then discards all of a refused body, so that its sender gets to see why.
    http_.set_payload_max_length(SIZE_MAX);
  }

  ~Library() {
    http_.stop();
    if (thread_.joinable()) thread_.join();
  }

  Result<> bind(const std::string& host, int wanted) {
    errno = 0;
    port = wanted == 0 ? http_.bind_to_any_port(host) : http_.bind_to_port(host, wanted) ? wanted : -1;
    // httplib's backlog of five would make a burst of clients wait a second or more to connect.
    if (port < 0 || ::listen(socket_, SOMAXCONN) != 0) {
      return fail("cannot listen on {} port {}: {}", host, wanted,
                  errno == 0 ? "no such address" : std::generic_category().message(errno));
    }
    address = local_end(socket_).value_or(SocketEnd()).address;
    return {};
  }

  void start(HttpHandlers handlers) {
    using Outcome = httplib::Server::HandlerResponse;
    handlers_ = std::move(handlers);
    http_.set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      simplify(const_cast<httplib::Request&>(request));
      if (request.path.size() > kLongestPath) {
        send(handlers_.refuse("", {414, fmt::format("the path is longer than {} bytes", kLongestPath)}), response);
        return Outcome::Handled;
      }
      if (request.method == "POST") return Outcome::Unhandled;
      answer(plain(request), response);
      leave_unread(request, response);
      return Outcome::Handled;
    });
    // With a reader, since httplib would take a body that `curl -d` sends for a form.
    http_.Post(R"([\s\S]*)",
               [this](const httplib::Request& from, httplib::Response& response, const httplib::ContentReader& read) {
                 HttpRequest request = plain(from);
                 bool asked = false;
                 request.read_body = [&] {
                   asked = true;
                   return read_body(from, response, read, largest_body_);
                 };
                 answer(request, response);
                 if (!asked) leave_unread(from, response);
               });
    http_.set_error_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (!response.body.empty()) return Outcome::Unhandled;
      const std::string message =
          fmt::format("the request is not HTTP that Hearth can read ({})", httplib::status_message(response.status));
      send_and_close(handlers_.refuse(request.path, {response.status, message}), response);
      return Outcome::Handled;
    });
    thread_ = std::thread([this] { http_.listen_after_bind(); });
    http_.wait_until_ready();
  }

  int port = -1;
  std::string address;

 private:
  void answer(const HttpRequest& request, httplib::Response& response) const {
    try {
      send(handlers_.answer(request), response);
    } catch (const std::exception& error) {
      log::warn("a request failed: {}", error.what());
      send(handlers_.refuse(request.path, {500, fmt::format("the request failed: {}", error.what())}), response);
    }
  }

  const uint64_t largest_body_;
  HttpHandlers handlers_;
  httplib::Server http_;
  socket_t socket_ = -1;
  std::thread thread_;
};

Result<std::unique_ptr<HttpListener>> HttpListener::bind(const HttpOptions& options) {
  auto library = std::make_unique<Library>(options);
  HEARTH_TRY(library->bind(options.host, options.port));
  return std::unique_ptr<HttpListener>(new HttpListener(std::move(library)));
}

HttpListener::HttpListener(std::unique_ptr<Library> library) : library_(std::move(library)) {}

HttpListener::~HttpListener() = default;

void HttpListener::start(HttpHandlers handlers) { library_->start(std::move(handlers)); }

int HttpListener::port() const { return library_->port; }

std::string HttpListener::address() const { return library_->address; }

std::string as_received(const std::string& header_value) { return httplib::decode_path_component(header_value); }

}  // namespace hearth::api
