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
  void close() { gate_.close(); }

  // As in Server.
  void drain();
  bool is_drained() const;

  HttpResponse answer(const HttpRequest& request);
  // For what is no HTTP that can be answered.
  HttpResponse turn_away(std::string_view path, const HttpError& error);

 private:
  // `name` is what the pattern's * stands for.
  using Handler = std::function<HttpResponse(const HttpRequest& request, std::string_view name)>;

  struct Route {
    std::string_view method;
    std::string_view pattern;
    Audience audience;
    Handler handler;
    bool destroys = false;  // so no error suggests it
  };

  void add_health();
  void add_prompts();
  void add_reports();
  void add_conversations();
  void add_management();
  void add_ollama_models();
  // A route that needs the model.
  Route& add(std::string_view method, std::string_view pattern, Audience audience, const Handler& handler);
  bool is_ready() const { return gate_.get() != nullptr; }
  service::Fleet& fleet() const { return *gate_.get(); }
  // In the dialect of the path.
  static HttpResponse refuse(std::string_view path, const HttpError& error);
  HttpResponse dispatch(const HttpRequest& request);

  const ServerOptions options_;
  const Access access_;
  std::vector<Route> routes_;
  Metrics metrics_;
  RefusalLog refusals_;
  std::string model_;  // the first; set before the gate opens
  FleetGate gate_;
  PromptRoutes prompts_{options_, gate_, metrics_, refusals_};
  const Stopwatch age_;
  std::atomic<double> closing_at_ = INFINITY;  // the age from which a draining server takes no more prompts
};

}  // namespace hearth::api
