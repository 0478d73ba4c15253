#include "api/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "api/http/addresses.h"
#include "base/text.h"

namespace hearth::api {
namespace {

tl::unexpected<HttpError> refuse(int status, std::string message) {
  return tl::unexpected(HttpError{status, std::move(message)});
}

// A proxy adds one of these headers. nginx adds none unless it is told to, but then speaks HTTP/1.0.
bool is_proxied(const HttpRequest& request) {
  constexpr std::string_view kHeaders[] = {"forwarded", "via", "x-real-ip", "cf-connecting-ip", "true-client-ip"};
  return request.version == "HTTP/1.0" || std::ranges::any_of(request.headers, [&](const auto& header) {
           return header.first.starts_with("x-forwarded-") || std::ranges::count(kHeaders, header.first) > 0;
         });
}

}  // namespace

Digest sha256(std::string_view text) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return digest;
}

std::string_view bearer_token(const HttpRequest& request) {
  const std::string_view authorization = request.header("authorization");
  constexpr std::string_view kScheme = "bearer ";
  const bool bearer = lower_case(authorization.substr(0, kScheme.size())) == kScheme;
  return bearer ? trim(authorization.substr(kScheme.size())) : "";
}

Access::Access(const ServerOptions& options, bool loopback) : loopback_(loopback) {
  std::vector<Member> holders = options.members;
  if (!options.api_key.empty()) holders.push_back({Person::anyone(), options.api_key});
  for (const auto& [person, key] : holders) {
    keys_.emplace_back(sha256(key), person);
    keys_.emplace_back(sha256(as_received(key)), person);
  }
  if (loopback) hosts_.insert(host_name(options.host));
  for (const std::string& host : options.allowed_hosts) hosts_.insert(host_name(host));
  for (std::string_view origin : options.cors_origins) {
    if (origin.ends_with('/')) origin.remove_suffix(1);
    origins_.insert(lower_case(origin));
  }
}

// A page from elsewhere can point its own name at this machine, and the browser then takes us for its server. But
// the Host header still has that name.
bool Access::names_this_machine(const HttpRequest& request) const {
  const std::string name = host_name(request.header("host"));
  return !request.headers.contains("host") || name == "localhost" || name.ends_with(".localhost") ||
         is_loopback_address(name) || hosts_.contains(name) || hosts_.contains("*");
}

bool Access::is_shared_with(std::string_view origin) const {
  return origins_.contains("*") || origins_.contains(lower_case(origin));
}

bool Access::is_own_page(const HttpRequest& request) const {
  const std::string origin = lower_case(request.header("origin"));
  const std::string host = lower_case(request.header("host"));
  if (origin != "http://" + host && origin != "https://" + host) return false;
  // Under a name that we do not know it may be another's page, which only the key would stop.
  return !keys_.empty() || names_this_machine(request) || is_numeric_address(host_name(host));
}

// Digests are compared, so that the time taken tells neither the key's length nor how much of it matched.
const Person* Access::holder_of_key(const HttpRequest& request) const {
  const Person* holder = nullptr;
  for (const std::string_view given : {request.header("x-api-key"), bearer_token(request)}) {
    const Digest digest = sha256(given);
    for (const auto& [key, person] : keys_) {
      if (CRYPTO_memcmp(key.data(), digest.data(), digest.size()) == 0) holder = &person;
    }
  }
  return holder;
}

Person Access::person_of(const HttpRequest& request) const {
  const Person* holder = holder_of_key(request);
  return holder != nullptr ? *holder : Person::anyone();
}

Result<void, HttpError> Access::check_site(const HttpRequest& request) const {
  if (loopback_ && !names_this_machine(request)) {
    return refuse(403, fmt::format("the Host {:.100} is not a loopback name; to accept it, add it to --allowed-hosts",
                                   host_name(request.header("host"))));
  }
  if (request.headers.contains("origin") && !is_shared_with(request.header("origin")) && !is_own_page(request)) {
    return refuse(403, fmt::format("the Origin {:.100} may not use this server; to let it, add it to --cors-origins",
                                   request.header("origin")));
  }
  return {};
}

Result<void, HttpError> Access::check(const HttpRequest& request, Audience audience) const {
  if (audience == Audience::anyone) return {};
  if (audience == Audience::direct && is_proxied(request)) {
    return refuse(403, "this acts on one server, so send it to that server's own address, and not through a proxy");
  }
  if (keys_.empty()) {
    const bool local = loopback_ || (is_loopback_address(request.peer) && names_this_machine(request));
    if (audience == Audience::clients || (local && !is_proxied(request))) return {};
    return refuse(403,
                  "without --api-key this answers only on loopback, under a name such as localhost, and not "
                  "through a proxy");
  }
  const std::string_view token = bearer_token(request);
  const std::string_view key = request.header("x-api-key");
  const Person* holder = holder_of_key(request);
  if (holder != nullptr && audience >= Audience::owner && holder->name) {
    return refuse(403, "this concerns everyone, so it needs the key of --api-key");
  }
  if (audience == Audience::page || holder != nullptr) return {};
  return refuse(401, token.empty() && key.empty()
                         ? "an API key is needed; send it as `Authorization: Bearer KEY` or as `x-api-key: KEY`"
                         : "the API key is wrong");
}

HttpHeaders Access::cors_headers(const HttpRequest& request) const {
  if (origins_.empty()) return {};
  HttpHeaders headers = {{"Vary", "Origin"}};
  const std::string_view origin = request.header("origin");
  if (origin.empty() || !is_shared_with(origin)) return headers;
  headers.emplace_back("Access-Control-Allow-Origin", origins_.contains("*") ? "*" : origin);
  if (request.method != "OPTIONS") {
    headers.emplace_back("Access-Control-Expose-Headers",
                         "Retry-After, X-Request-Id, X-Hearth-Dialect, X-Hearth-Stabilized");
    return headers;
  }
  headers.emplace_back("Access-Control-Allow-Methods", "GET, POST, DELETE");
  // The SDKs send a dozen headers of their own.
  if (const auto asked = request.header("access-control-request-headers"); !asked.empty())
    headers.emplace_back("Access-Control-Allow-Headers", asked);
  headers.emplace_back("Access-Control-Allow-Private-Network", "true");
  headers.emplace_back("Access-Control-Max-Age", "600");
  return headers;
}

}  // namespace hearth::api
