// Every route, and whom it is for. Safe from any thread.
#pragma once

#include <cmath>

#include "api/access.h"
#include "api/metrics.h"
#include "api/prompt_routes.h"

namespace hearth::api {

class Routes {
 public:
  Routes(const ServerOptions& options, bool loopback);
  ~Routes();

  // Once. Until then a prompt waits, and all else that needs the model gets a 503.
  void serve(service::Fleet& fleet);
  // Turns away the prompts that wait for a model which will not come.
  void close() { closed_ = true; }

  // As in Server.
  void drain();
  bool is_drained() const;

  HttpResponse answer(const HttpRequest& request);
  // In the dialect of the path.
  static HttpResponse refuse(std::string_view path, const HttpError& error);

 private:
  // `name` is what the pattern's * stands for.
  using Handler = std::function<HttpResponse(const HttpRequest& request, std::string_view name)>;

  struct Route {
    std::string_view method;
    std::string_view pattern;
    Audience audience;
    Handler handler;
  };

  void add_health();
  void add_prompts();
  void add_reports();
  void add_conversations();
  void add_management();
  // A route that needs the model.
  void add(std::string_view method, std::string_view pattern, Audience audience, const Handler& handler);
  // False if the model did not load in time.
  bool wait_until_ready() const;
  HttpResponse dispatch(const HttpRequest& request);

  const ServerOptions options_;
  const Access access_;
  std::vector<Route> routes_;
  Metrics metrics_;
  // These three are set before ready_.
  service::Fleet* fleet_ = nullptr;
  std::string model_;  // the first
  std::optional<PromptRoutes> prompts_;
  std::atomic<bool> ready_ = false;
  std::atomic<bool> closed_ = false;
  const Stopwatch age_;
  std::atomic<double> closing_at_ = INFINITY;  // the age from which a draining server takes no more prompts
};

}  // namespace hearth::api
