#include "api/routes.h"

#include <nlohmann/json.hpp>

#include "api/conversation_routes.h"
#include "api/dialects/rerank.h"
#include "api/json/ollama_models.h"
#include "api/page.h"
#include "base/log.h"
#include "base/text.h"

namespace hearth::api {
namespace {

// On every response: a browser runs only the page's own files, and lets no other site frame or embed anything.
const HttpHeaders kSafeHeaders = {
    {"Content-Security-Policy",
     "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Cache-Control", "no-cache"}};

const HttpError kLoading{503, "the model is still loading", kRetrySeconds};

// A balancer that checks every second or two has seen by then that the server is not ready.
constexpr double kDrainNoticeSeconds = 3;

constexpr const char* kOwnModels =
    "to serve a GGUF with an adapter or settings of its own, use `hearth serve FILE --lora ADAPTER`, or `--config`";
// The method, the path, and what to do in its place.
constexpr std::array<const char*, 3> kOllamaManagement[] = {
    {"POST", "/api/pull", "run `hearth pull MODEL`, and then name it to `hearth serve`"},
    {"DELETE", "/api/delete", "run `hearth models rm MODEL`"},
    {"POST", "/api/copy", "to give a model another name, use `hearth serve MODEL --served-model-name NAME`"},
    {"POST", "/api/push", "`hearth models` shows where their files are"},
    {"POST", "/api/create", kOwnModels},
    {"POST", "/api/blobs/*", kOwnModels}};

explain::Activity only_of(const Person& person, explain::Activity activity) {
  const auto is_foreign = [&](const auto& report) { return person.name && report.person != person.name; };
  std::erase_if(activity.running, is_foreign);
  std::erase_if(activity.recent, is_foreign);
  return activity;
}

HttpResponse ok(const Json& body) { return json_response(200, body); }

// What the pattern's one * stands for, which is never empty; an empty text for a pattern without one.
std::optional<std::string_view> match(std::string_view pattern, std::string_view path) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return path == pattern ? std::optional(std::string_view()) : std::nullopt;
  if (path.size() < pattern.size() || !path.starts_with(pattern.substr(0, star)) ||
      !path.ends_with(pattern.substr(star + 1)))
    return std::nullopt;
  return path.substr(star, path.size() - pattern.size() + 1);
}

// A base URL with a part too many or too few is the commonest slip, so the end of a path counts first.
std::pair<bool, size_t> distance(std::string_view pattern, std::string_view path) {
  const std::string_view own = pattern.substr(pattern.starts_with("/v1/") ? 3 : 0);
  return {!path.ends_with(own), std::min(edit_distance(pattern, path), edit_distance(own, path))};
}

}  // namespace

Routes::Routes(const ServerOptions& options, bool loopback) : options_(options), access_(options, loopback) {
  add_health();
  add_prompts();
  add_reports();
  add_conversations();
  add_management();
  add_ollama_models();
}

Routes::~Routes() {
  if (is_ready()) fleet().observe([](const explain::RequestReport& /*turn*/) {});
}

void Routes::serve(service::Fleet& fleet) {
  model_ = fleet.models()[0].name;
  fleet.observe([this](const explain::RequestReport& turn) { metrics_.record(turn); });
  gate_.open(fleet);
}

void Routes::drain() {
  double never = INFINITY;
  if (closing_at_.compare_exchange_strong(never, age_.seconds() + kDrainNoticeSeconds)) {
    log::info("draining: the server exits once its replies are finished");
  }
}

bool Routes::is_drained() const { return age_.seconds() >= closing_at_ && (!is_ready() || prompts_.is_idle()); }

Routes::Route& Routes::add(std::string_view method, std::string_view pattern, Audience audience,
                           const Handler& handler) {
  const auto when_ready = [this, handler](const HttpRequest& request, std::string_view name) {
    return is_ready() ? handler(request, name) : refuse(request.path, kLoading);
  };
  return routes_.emplace_back(Route{method, pattern, audience, when_ready});
}

void Routes::add_health() {
  const auto check = [this](std::string_view path, const std::function<HttpResponse(bool ready)>& report) {
    routes_.push_back(
        {"GET", path, Audience::anyone, [this, report](const HttpRequest& /*request*/, std::string_view /*name*/) {
           return report(is_ready() && std::isinf(closing_at_.load()));
         }});
  };
  check("/health", [this](bool ready) {
    return json_response(ready ? 200 : 503, {{"status", ready ? "ok" : is_ready() ? "draining" : "loading"}});
  });
  for (const char* path : {"/health/ready", "/readyz"}) {
    check(path, [this](bool ready) {
      return json_response(ready ? 200 : 503, {{"ready", ready}, {"model", ready ? Json(model_) : Json()}});
    });
  }
  check("/healthz", [this](bool ready) {
    return ok({{"status", "healthy"},
               {"ready", ready},
               {"model_loaded", is_ready()},
               {"model_name", ready ? Json(model_) : Json()}});
  });
  check("/livez", [](bool /*ready*/) { return ok({{"status", "alive"}}); });
}

void Routes::add_prompts() {
  using Action = PromptRoutes::Action;
  const auto post = [this](std::string_view path, Audience audience, Action action, std::optional<Api> api) {
    const auto handler = [this, action, api](const HttpRequest& request, std::string_view /*name*/) {
      if (age_.seconds() >= closing_at_) return refuse(request.path, {503, "the server is draining", kRetrySeconds});
      return prompts_.answer(request, action, api, access_.person_of(request),
                             !access_.check(request, Audience::people));
    };
    routes_.push_back({"POST", path, audience, handler});
  };
  post("/v1/chat/completions", Audience::clients, Action::generate, Api::chat);
  post("/v1/completions", Audience::clients, Action::generate, Api::completions);
  post("/v1/responses", Audience::clients, Action::generate, Api::responses);
  post("/v1/responses/input_tokens", Audience::clients, Action::count, Api::responses);
  post("/v1/messages", Audience::clients, Action::generate, Api::messages);
  post("/v1/messages/count_tokens", Audience::clients, Action::count, Api::messages);
  post("/v1/embeddings", Audience::clients, Action::embed, Api::chat);
  post("/v1/rerank", Audience::clients, Action::rank, Api::chat);
  // Cohere's clients put /v2/rerank after a base URL, with its /v1 or without.
  post("/v1/v2/rerank", Audience::clients, Action::rank, Api::chat);
  post("/v1/infill", Audience::clients, Action::generate, Api::infill);
  post("/v1/apply-template", Audience::clients, Action::render, Api::chat);
  post("/v1/tokenize", Audience::clients, Action::tokenize, Api::chat);
  post("/v1/detokenize", Audience::clients, Action::detokenize, Api::chat);
  post("/api/chat", Audience::clients, Action::generate, Api::ollama_chat);
  post("/api/generate", Audience::clients, Action::generate, Api::ollama_generate);
  post("/api/embed", Audience::clients, Action::embed, Api::ollama_chat);
  post("/api/embeddings", Audience::clients, Action::embed, Api::ollama_chat);
  post("/v1/cache/explain", Audience::people, Action::explain, std::nullopt);
  post("/v1/cache/warm", Audience::people, Action::warm, std::nullopt);
}

void Routes::add_reports() {
  const auto get = [this](std::string_view pattern, Audience audience, const std::function<Json()>& body) {
    add("GET", pattern, audience,
        [body](const HttpRequest& /*request*/, std::string_view /*name*/) { return ok(body()); });
  };
  get("/v1/models", Audience::clients,
      [this] { return Json{{"object", "list"}, {"data", models_json(fleet().models())}}; });
  add("GET", "/v1/models/*", Audience::clients,
      [this](const HttpRequest& /*request*/, std::string_view name) { return ok(model_json(fleet().model(name))); });
  // The part of llama-server's answer that clients read to learn the context size.
  get("/props", Audience::clients, [this] {
    const service::ModelState first = fleet().model(model_);
    return Json{{"default_generation_settings", {{"n_ctx", first.context_tokens.value_or(0)}}},
                {"model_alias", model_},
                {"modalities", {{"vision", first.sees_images}, {"audio", false}}}};
  });
  get("/v1/cache/stats", Audience::clients, [this] { return stats_json(fleet().stats()); });
  const auto get_own = [this](std::string_view pattern, const std::function<Json(const Person&)>& body) {
    add("GET", pattern, Audience::people, [this, body](const HttpRequest& request, std::string_view /*name*/) {
      return ok(body(access_.person_of(request)));
    });
  };
  get_own("/v1/cache/turns",
          [this](const Person& person) { return activity_json(only_of(person, fleet().activity())); });
  get_own("/v1/cache/tree", [this](const Person& person) { return tree_json(fleet().snapshots(person.id())); });
  get_own("/v1/usage", [this](const Person& person) { return usage_json(metrics_.usage(person)); });
  add("GET", "/metrics", Audience::clients, [this](const HttpRequest& request, std::string_view /*name*/) {
    return HttpResponse{200, "text/plain; version=0.0.4; charset=utf-8",
                        metrics_.text(fleet().stats(), access_.person_of(request))};
  });
  routes_.push_back(
      {"GET", "/v1/status", Audience::clients, [this](const HttpRequest& request, std::string_view /*name*/) {
         if (!is_ready())
           return ok({{"status", "not_loaded"},
                      {"model", nullptr},
                      {"versions", versions_json()},
                      {"requests", Json::array()}});
         Json status = status_json(fleet().models(), metrics_.totals(), fleet().stats(),
                                   only_of(access_.person_of(request), fleet().activity()));
         // Where there are no keys, a request's id is all that shows whose it is.
         if (!access_.check(request, Audience::people)) {
           for (Json& running : status["requests"]) running["request_id"] = "";
         }
         return ok(status);
       }});
}

void Routes::add_conversations() {
  const auto respond = [](const HttpRequest& request, const Result<Json, HttpError>& body) {
    return body ? ok(*body) : refuse(request.path, body.error());
  };
  add("GET", "/v1/cache/conversations", Audience::people,
      [this, respond](const HttpRequest& request, std::string_view /*name*/) {
        return respond(request, list_conversations(fleet(), access_.person_of(request), request));
      });
  using enum ConversationChange;
  for (const auto& [pattern, change] : {std::pair{"/v1/cache/conversations/*/pin", pin},
                                        {"/v1/cache/conversations/*/unpin", unpin},
                                        {"/v1/cache/conversations/*/delete", remove}}) {
    add("POST", pattern, Audience::people,
        [this, respond, which = change](const HttpRequest& request, std::string_view id) {
          return respond(request, change_conversation(fleet(), access_.person_of(request), request, id, which));
        })
        .destroys = change == remove;
  }
}

void Routes::add_management() {
  const auto clear = [this](const char* status) {
    return [this, status](const HttpRequest& request, std::string_view /*name*/) {
      const auto cleared = fleet().clear_cache();
      if (!cleared) return refuse(request.path, {500, cleared.error().message});
      return ok({{"status", status}, {"message", "the cache is cleared"}});
    };
  };
  add("POST", "/v1/cache/clear", Audience::owner, clear("ok")).destroys = true;
  add("DELETE", "/v1/cache", Audience::owner, clear("cleared")).destroys = true;

  add("POST", "/v1/drain", Audience::direct, [this](const HttpRequest& /*request*/, std::string_view /*name*/) {
    drain();
    return ok({{"status", "draining"}});
  }).destroys = true;

  const auto cancel = [this](const HttpRequest& request, std::string_view name) {
    if (!prompts_.cancel(name, access_.person_of(request)))
      return refuse(request.path, {404, fmt::format("no request {} is running or waiting", name)});
    return ok({{"object", "request.cancel"}, {"id", name}, {"cancelled", true}});
  };
  add("POST", "/v1/requests/*/cancel", Audience::clients, cancel).destroys = true;
  add("DELETE", "/v1/requests/*", Audience::clients, cancel).destroys = true;
}

void Routes::add_ollama_models() {
  routes_.push_back({"GET", "/api/version", Audience::clients, [](const auto&...) { return ok(ollama_version()); }});
  add("GET", "/api/tags", Audience::clients, [this](const auto&...) { return ok(ollama_models(fleet(), false)); });
  add("GET", "/api/ps", Audience::clients, [this](const auto&...) { return ok(ollama_models(fleet(), true)); });
  add("POST", "/api/show", Audience::clients, [this](const HttpRequest& request, std::string_view /*name*/) {
    auto text = request.read_body();
    if (!text) return refuse(request.path, text.error());
    auto json = parse_body(std::move(*text));
    if (!json) return refuse(request.path, {400, json.error().message});
    Document document(std::move(*json));
    const std::string_view name = Field(document).either("model", "name").required().text();
    if (document.fault) return refuse(request.path, {400, document.fault->message});
    const auto shown = ollama_show(fleet(), name);
    return shown ? ok(*shown) : refuse(request.path, {500, shown.error().message});
  });
  for (const auto& [method, path, advice] : kOllamaManagement) {
    const HttpError error{501, fmt::format("Hearth's models are not managed over HTTP; {}", advice)};
    routes_.push_back(
        {method, path, Audience::clients,
         [error](const HttpRequest& request, std::string_view /*name*/) { return refuse(request.path, error); }, true});
  }
}

HttpResponse Routes::turn_away(std::string_view path, const HttpError& error) {
  HttpResponse response = refuse(path, error);
  refusals_.note("?", path, response);
  return response;
}

HttpResponse Routes::answer(const HttpRequest& request) {
  HttpResponse response = dispatch(request);
  refusals_.note(request.method, request.path, response);
  if (response.status >= 400 && request.path.ends_with("/rerank")) add_rerank_detail(response);
  for (const HttpHeaders& more : {kSafeHeaders, access_.cors_headers(request)})
    response.headers.insert(response.headers.end(), more.begin(), more.end());
  return response;
}

HttpResponse Routes::dispatch(const HttpRequest& request) {
  const std::string_view path = request.path;
  if (const auto allowed = access_.check_site(request); !allowed) return refuse(path, allowed.error());
  // A browser's preflight never has the key.
  if (request.method == "OPTIONS" && request.headers.contains("origin")) return {.status = 204};
  const std::string_view method = request.method == "HEAD" ? std::string_view("GET") : request.method;

  if (const auto file = page_file(path); file && method == "GET") {
    // Some clients send HEAD / to see whether a server is there.
    const auto allowed = access_.check(request, request.method == "HEAD" ? Audience::anyone : Audience::page);
    if (!allowed) return refuse(path, allowed.error());
    return {200, std::string(file->content_type), std::string(file->body)};
  }

  const Route* other = nullptr;  // with the same path
  for (const Route& route : routes_) {
    // Clients differ on whether their base URL has the /v1.
    const bool shortened = route.pattern.starts_with("/v1/") && !path.starts_with("/v1/");
    const auto name = match(route.pattern.substr(shortened ? 3 : 0), path);
    if (name && route.method == method) {
      const auto allowed = access_.check(request, route.audience);
      return allowed ? route.handler(request, *name) : refuse(path, allowed.error());
    }
    if (name && other == nullptr) other = &route;
  }
  if (const auto allowed = access_.check(request, Audience::clients); !allowed) return refuse(path, allowed.error());
  if (other == nullptr) {
    const Route& nearest = *std::ranges::min_element(
        routes_, {}, [&](const Route& route) { return std::pair(route.destroys, distance(route.pattern, path)); });
    return refuse(path, {404, fmt::format("there is no route {} {}; the nearest is {} {}", request.method, path,
                                          nearest.method, nearest.pattern)});
  }
  HttpResponse response =
      refuse(path, {405, other->destroys ? fmt::format("{} does not take {}", path, request.method)
                                         : fmt::format("{} takes {}, not {}", path, other->method, request.method)});
  response.headers.emplace_back("Allow", other->method);
  return response;
}

HttpResponse Routes::refuse(std::string_view path, const HttpError& error) {
  const auto has = [&](const char* part) { return path.find(part) != std::string_view::npos; };
  const bool is_ollama = path.starts_with("/api/") && !has("/v1/");
  return error_response(dialect_of(is_ollama ? Api::ollama_chat : has("/messages") ? Api::messages : Api::chat), error);
}

}  // namespace hearth::api
