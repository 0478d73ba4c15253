// The routes whose body is for a model. Safe from any thread.
#pragma once

#include "api/call_reader.h"
#include "api/fleet_gate.h"
#include "api/metrics.h"
#include "api/model_wait.h"
#include "api/options.h"
#include "api/refusal_log.h"

namespace hearth::api {

class RequestTrace;

class PromptRoutes {
 public:
  // Those up to `render` have a prompt.
  enum class Action { generate, count, explain, warm, render, tokenize, detokenize, embed, rank };

  PromptRoutes(const ServerOptions& options, const FleetGate& gate, Metrics& metrics, RefusalLog& refusals);

  // Without an API, the request's query or its body tells which. A stranger is not shown a miss's excerpts.
  HttpResponse answer(const HttpRequest& request, Action action, std::optional<Api> api, const Person& person,
                      bool is_stranger);
  // By the response's id or the request's uid. False if no such request is open.
  bool cancel(std::string_view name, const Person& person) { return open_.cancel(name, person.name.value_or("")); }
  bool is_idle() const { return reading_ == 0 && open_.empty(); }

 private:
  // A request whose body has been parsed. A stream keeps it while it waits for its model.
  struct Incoming {
    const Dialect& dialect() const { return dialect_of(api); }
    ModelKind kind() const;

    HttpRequest request;
    Action action;
    Api api;
    Person person;
    Document document;
    std::string model;  // as it is asked for
    PendingResponse::Terms terms;
    std::shared_ptr<RequestTrace> trace;  // may be null
    std::shared_ptr<void> counted;        // among those that are being read
    std::string id = random_id();
  };

  Result<std::string, HttpError> take_body(const HttpRequest& request, const Person& person);
  HttpResponse serve(const std::shared_ptr<Incoming>& in);
  Reader reader_for(const Incoming& in, const std::string& model, bool sees_images) const;
  ModelWait::Outcome obtain_model(const Incoming& in, const std::function<bool()>& wanted) const;
  // With a responder for the signs of life. Nothing unless the request is streamed, and valid as far as can be told.
  std::optional<Call> read_early(const Incoming& in) const;
  HttpResponse stream_while_loading(const std::shared_ptr<Incoming>& in, Call early);
  HttpResponse use_model(Incoming& in, const ModelWait::Outcome& model);
  HttpResponse too_many(const Dialect& dialect) const;
  HttpResponse encode(Incoming& in, const service::Lease& model);
  HttpResponse run(const Incoming& in, service::Service& service, Call call);

  const ServerOptions options_;
  const FleetGate& gate_;
  Metrics& metrics_;
  RefusalLog& refusals_;
  const Stopwatch age_;
  RateLimit rate_;
  OpenRequests open_;
  std::atomic<size_t> reading_ = 0;  // requests that are not open yet
};

}  // namespace hearth::api
