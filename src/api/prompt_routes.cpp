#include "api/prompt_routes.h"

#include <nlohmann/json.hpp>

#include "api/dialects/embeddings.h"
#include "api/dialects/rerank.h"
#include "api/dialects/tokens.h"
#include "api/json/status.h"
#include "api/request_trace.h"
#include "service/transcripts.h"

namespace hearth::api {
namespace {

using Action = PromptRoutes::Action;

// Some agents use up their retries in 15 s, and a large model takes longer to load. So a request waits for the first
// model. One that gets no signs of life waits for well under the 120 s after which the least patient client gives up.
constexpr double kSilentWaitSeconds = 90;

// For a prompt that is only computed. It is never streamed.
class WarmResponder final : public Responder {
 public:
  explicit WarmResponder(const Dialect& dialect) : dialect_(dialect) {}

  std::string id() const override { return id_; }
  std::string open(size_t /*prompt_tokens*/) override { return ""; }
  std::string keep_alive() override { return ""; }
  std::string on_event(const scheduler::Event& event, size_t /*choice*/) override {
    if (const auto* finished = std::get_if<scheduler::Finished>(&event)) finished_ = *finished;
    return "";
  }

  Json whole() override {
    const int status = finished_.ending == scheduler::Ending::failed ? 500 : 503;
    if (finished_.broken()) return dialect_.error(status, {.message = finished_.detail});
    return {{"hearth", report_json(finished_.report)}};
  }

 private:
  const Dialect& dialect_;
  const std::string id_ = random_id("warm_");
  scheduler::Finished finished_;
};

HttpResponse respond(const Dialect& dialect, const Result<Json, Refusal>& body) {
  return body ? json_response(200, *body) : error_response(dialect, body.error());
}

// For the actions that run nothing.
Result<Json, Refusal> describe(Action action, Api api, service::Service& service, const scheduler::Request& request) {
  if (action == Action::explain) return service.forecast(request).map(forecast_json);
  if (action == Action::render) {
    return service.render(request.conversation).map([](const std::string& text) { return Json{{"prompt", text}}; });
  }
  return service.count(request.conversation).map([&](size_t tokens) {
    Json body = {{"input_tokens", tokens}};
    if (api == Api::responses) body["object"] = "response.input_tokens";
    return body;
  });
}

}  // namespace

ModelKind PromptRoutes::Incoming::kind() const {
  return action == Action::embed ? ModelKind::embedding : action == Action::rank ? ModelKind::ranking : ModelKind::chat;
}

PromptRoutes::PromptRoutes(const ServerOptions& options, const FleetGate& gate, Metrics& metrics, RefusalLog& refusals)
    : options_(options),
      gate_(gate),
      metrics_(metrics),
      refusals_(refusals),
      rate_(options.rate_limit),
      open_(options.max_concurrent_requests) {}

HttpResponse PromptRoutes::answer(const HttpRequest& request, Action action, std::optional<Api> api,
                                  const Person& person, bool is_stranger) {
  ++reading_;
  std::shared_ptr<void> counted(nullptr, [this](void* /*nothing*/) { --reading_; });
  PendingResponse::Terms terms{.connected = request.connected,
                               .keep_alive_seconds = options_.keep_alive_seconds,
                               .timeout_seconds = options_.timeout_seconds,
                               .excerpts = !is_stranger};
  auto body = take_body(request, person);
  if (!body) return error_response(dialect_of(api.value_or(Api::chat)), body.error());
  const auto trace = options_.trace ? std::make_shared<RequestTrace>(options_.trace, request, *body) : nullptr;
  const bool detected = !api;
  auto json = read_json(request, std::move(*body), api);
  const Api known = api.value_or(Api::chat);
  HttpResponse response;
  if (json) {
    const auto in = std::make_shared<Incoming>(Incoming{request, action, known, person, Document(std::move(*json)), "",
                                                        std::move(terms), trace, std::move(counted)});
    in->model = Field(in->document)["model"].text();
    response = serve(in);
    if (detected) response.headers.emplace_back("X-Hearth-Dialect", kApiNames[static_cast<size_t>(known)]);
  } else {
    response = error_response(dialect_of(known), json.error());
  }
  if (trace) trace->watch(response);
  return response;
}

Result<std::string, HttpError> PromptRoutes::take_body(const HttpRequest& request, const Person& person) {
  const size_t wait = rate_.take(person.name.value_or(request.peer), age_.seconds());
  if (wait == 0) return request.read_body();
  return tl::unexpected(HttpError{
      429,
      fmt::format("the limit is {} requests a minute (--rate-limit); try again in {} s", options_.rate_limit, wait),
      wait});
}

HttpResponse PromptRoutes::serve(const std::shared_ptr<Incoming>& in) {
  const bool runs = in->action == Action::generate || in->action == Action::warm || in->kind() != ModelKind::chat;
  if (runs && !open_.admit("", in->person.name.value_or(""))) return too_many(in->dialect());
  if (service::Fleet* fleet = gate_.get()) {
    if (const auto loaded = fleet->use(in->model, in->kind(), [] { return false; })) return use_model(*in, loaded);
  }
  if (auto early = read_early(*in)) return stream_while_loading(in, std::move(*early));
  const PendingResponse::Terms& terms = in->terms;
  const auto wanted = [&] {
    return terms.is_wanted() && (gate_.get() != nullptr || terms.age.seconds() < kSilentWaitSeconds);
  };
  return use_model(*in, obtain_model(*in, wanted));
}

Reader PromptRoutes::reader_for(const Incoming& in, const std::string& model, bool sees_images) const {
  Reader reader{.person = in.person,
                .settings = {.model = model, .id = in.id},
                .sees_images = sees_images,
                .has_keys = !options_.api_key.empty() || !options_.members.empty()};
  service::Fleet* fleet = gate_.get();
  if (fleet == nullptr) {
    // Only an early responder is made of it, which needs no earlier response and stores none.
    reader.transcripts = {[](const auto&...) {}, [](const auto& /*id*/) { return std::vector<std::string>(); }};
    return reader;
  }
  reader.settings.defaults = fleet->reply_defaults(model);
  reader.settings.names_itself = fleet->has_several_chat_models();
  reader.transcripts = {
      [fleet, person = in.person](const auto& id, const auto& items, const Hash& conversation) {
        service::keep_transcript(fleet->storage(), id, items, conversation, person);
      },
      [fleet, person = in.person](const auto& id) { return service::find_transcript(fleet->storage(), id, person); }};
  return reader;
}

ModelWait::Outcome PromptRoutes::obtain_model(const Incoming& in, const std::function<bool()>& wanted) const {
  service::Fleet* fleet = gate_.wait(wanted);
  if (fleet == nullptr) return tl::unexpected(Refusal{Refusal::Kind::unavailable, "", "the model is still loading"});
  // A request that will be refused must unload no other model.
  const auto preflight = in.action <= Action::render ? fleet->preflight(in.model) : nullptr;
  if (preflight) {
    Document document = in.document;
    // It is read again once the model is there.
    document.warned = true;
    auto call =
        read_call(in.request, std::move(document), in.api, reader_for(in, in.model, preflight->may_see_images()));
    HEARTH_TRY(call);
    preflight->add_implied(call->request.conversation);
    const bool only_counted = in.action == Action::count || in.action == Action::render;
    if (call->choices > 0) HEARTH_TRY(preflight->check(std::move(call->request), only_counted));
  }
  return fleet->use(in.model, in.kind(), wanted);
}

std::optional<Call> PromptRoutes::read_early(const Incoming& in) const {
  if (in.action != Action::generate) return std::nullopt;
  Document document = in.document;
  document.warned = true;
  const service::Fleet* fleet = gate_.get();
  auto call = read_call(in.request, std::move(document), in.api,
                        reader_for(in, fleet != nullptr ? fleet->model(in.model).name : in.model, false));
  return call && call->request.streamed && call->choices > 0 ? std::optional(std::move(*call)) : std::nullopt;
}

// A short load still ends in a true status. After a longer one, a refusal can only be an event of the stream.
HttpResponse PromptRoutes::stream_while_loading(const std::shared_ptr<Incoming>& in, Call early) {
  using enum ModelWait::Event;
  const std::shared_ptr<Responder> responder = std::move(early.responder);
  auto ticket = open_.admit(responder->id(), in->person.name.value_or(""));
  if (!ticket) return too_many(in->dialect());
  const auto wait = std::make_shared<ModelWait>([this, in](const auto& wanted) { return obtain_model(*in, wanted); },
                                                in->terms, std::move(ticket));
  const auto answer = [this, in, wait] {
    return wait->next() == ended ? use_model(*in, wait->take()) : error_response(in->dialect(), in->terms.timeout());
  };
  if (const auto first = wait->next(); first == ended || (first == given_up && in->terms.out_of_time()))
    return answer();

  const auto stream = [this, in, wait, answer, responder, choices = early.choices](const Write& write) {
    if (!write(responder->open(0))) return false;
    do {
      ++in->terms.early_signs;
      if (!write(responder->keep_alive())) return false;
    } while (wait->next() == sign_due);
    using scheduler::Ending, scheduler::Finished;
    if (wait->next() == given_up && !in->terms.out_of_time()) {
      // As any cancelled reply does, it ends as one that was cut short.
      std::string frames;
      for (size_t choice = 0; choice < choices; ++choice)
        frames += responder->on_event(Finished{Ending::length}, choice);
      return write(frames);
    }
    const HttpResponse response = answer();
    if (response.stream) return response.stream(write);
    refusals_.note(in->request.method, in->request.path, response);
    const Ending ending = response.status == 503 ? Ending::cancelled : Ending::failed;
    return write(responder->on_event(Finished{.ending = ending, .detail = error_message(response)}, 0));
  };
  // The connection's thread may have to stay for a load that its request has given up.
  return {.content_type = in->dialect().stream_type(), .headers = {{"Connection", "close"}}, .stream = stream};
}

HttpResponse PromptRoutes::use_model(Incoming& in, const ModelWait::Outcome& model) {
  const Dialect& dialect = in.dialect();
  if (!model)
    return in.terms.out_of_time() ? error_response(dialect, in.terms.timeout())
                                  : error_response(dialect, model.error());
  if (model->service == nullptr) return encode(in, *model);
  service::Service& service = *model->service;
  if (in.action == Action::tokenize) return respond(dialect, tokenize(in.document, service.vocabulary()));
  if (in.action == Action::detokenize) return respond(dialect, detokenize(in.document, service.vocabulary()));

  in.terms.model = model->hold;
  auto call = read_call(in.request, std::move(in.document), in.api, reader_for(in, model->name, service.sees_images()));
  if (!call) return error_response(dialect, call.error());
  if (call->choices == 0) return json_response(200, call->responder->whole());
  service.add_implied(call->request.conversation);
  const auto seen = service.check_images(call->request, in.action == Action::count || in.action == Action::render);
  if (!seen) return error_response(dialect, seen.error());
  if (in.action == Action::warm) {
    call->request.prefill_only = true;
    call->request.streamed = false;
    call->choices = 1;
    call->responder = std::make_unique<WarmResponder>(dialect);
  } else if (in.action != Action::generate) {
    return respond(dialect, describe(in.action, in.api, service, call->request));
  }
  return run(in, service, std::move(*call));
}

HttpResponse PromptRoutes::too_many(const Dialect& dialect) const {
  const std::string message =
      fmt::format("{} requests are running or waiting already (--max-concurrent-requests){}",
                  options_.max_concurrent_requests, options_.members.empty() ? "" : ", or half as many of yours");
  return error_response(dialect, HttpError{503, message, kRetrySeconds});
}

HttpResponse PromptRoutes::encode(Incoming& in, const service::Lease& model) {
  const std::string person = in.person.name.value_or("");
  const auto ticket = open_.admit("", person);
  if (!ticket) return too_many(in.dialect());
  const std::function<bool()> wanted = [&] { return in.terms.is_wanted(); };
  size_t tokens = 0;
  const auto work = in.action == Action::rank ? rerank : in.api == Api::chat ? embed : embed_for_ollama;
  const auto answer = work(in.document, {*model.encoder, model.name, wanted, tokens});
  if (tokens > 0) metrics_.record_usage(person, {.prompt_tokens = tokens});
  const bool late = !answer && answer.error().kind == Refusal::Kind::unavailable && in.terms.out_of_time();
  return late ? error_response(in.dialect(), in.terms.timeout()) : respond(in.dialect(), answer);
}

HttpResponse PromptRoutes::run(const Incoming& in, service::Service& service, Call call) {
  const Dialect& dialect = in.dialect();
  auto ticket = open_.admit(call.responder->id(), call.request.conversation.person.name.value_or(""));
  if (!ticket) return too_many(dialect);
  const bool streamed = call.request.streamed;
  const chat::Omissions omitted = call.request.omitted;
  OpenRequests::Ticket& name = *ticket;
  const auto pending = std::make_shared<PendingResponse>(std::move(call.responder), std::move(ticket), in.terms);
  if (call.choices > 1) call.request.conversation.new_id = random_hash();
  if (in.trace) {
    call.request.witness =
        in.trace->witness([storage = service.storage()](const Hash& id) { return storage->journal().is_deleted(id); });
  }
  // The later choices wait in the queue for the first one's prefill, as any requests with one prefix do.
  std::shared_ptr<scheduler::Stream> first;
  for (size_t left = call.choices; left > 0; --left) {
    scheduler::Request request = left > 1 ? call.request : std::exchange(call.request, {});
    if (request.sampling.seed) *request.sampling.seed += call.choices - left;
    const auto stream = service.submit(std::move(request));
    if (!stream) return error_response(dialect, stream.error());
    pending->add(*stream);
    if (!first) first = *stream;
  }
  name.set_uid(first->uid());

  HttpResponse response{.content_type = streamed ? dialect.stream_type() : kJson,
                        .headers = {{"X-Request-Id", std::to_string(first->uid())}}};
  if (const size_t lines = first->stabilized_lines())
    response.headers.emplace_back("X-Hearth-Stabilized", std::to_string(lines));
  if (omitted.count > 0) response.headers.emplace_back("X-Hearth-Omitted", std::to_string(omitted.count));
  if (omitted.images > 0) response.headers.emplace_back("X-Hearth-Images-Omitted", std::to_string(omitted.images));
  if (!streamed && pending->finishes_soon()) {
    response.status = pending->status();
    response.body = pending->whole();
    if (response.status == 503) response.headers.emplace_back("Retry-After", std::to_string(kRetrySeconds));
  } else {
    response.stream = [pending, streamed](const Write& write) {
      return streamed ? pending->stream(write) : pending->pad_until_whole(write);
    };
  }
  return response;
}

}  // namespace hearth::api
