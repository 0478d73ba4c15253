// Who may ask for what: keys, hosts and origins. Safe from any thread.
#pragma once

#include <array>
#include <set>

#include "api/http/listener.h"
#include "api/options.h"

namespace hearth::api {

using Digest = std::array<unsigned char, 32>;
Digest sha256(std::string_view text);

// Empty when the request has none.
std::string_view bearer_token(const HttpRequest& request);

// Whom a route is for. An owner has the key of --api-key or, where there are no keys at all, is on this machine and
// behind no proxy.
enum class Audience {
  anyone,   // health checks
  page,     // the page's files: an owner, or whoever may then type in the key
  clients,  // whoever has a key, if there are any
  people,   // an owner, or a member, who is shown only what is theirs
  owner,    // what shows or changes the conversations of others
  direct,   // an owner behind no proxy, for what concerns this very server and not whichever a balancer picks
};

class Access {
 public:
  // `loopback` is whether the listener can be reached from this machine alone.
  Access(const ServerOptions& options, bool loopback);

  // Turns away a web page from elsewhere, whatever it asks for.
  Result<void, HttpError> check_site(const HttpRequest& request) const;
  Result<void, HttpError> check(const HttpRequest& request, Audience audience) const;
  // The member whose key the request has, or else someone without a name.
  Person person_of(const HttpRequest& request) const;
  // For the response to a request from one of the configured origins, or to its preflight. Otherwise none.
  HttpHeaders cors_headers(const HttpRequest& request) const;

 private:
  bool names_this_machine(const HttpRequest& request) const;
  bool is_shared_with(std::string_view origin) const;
  bool is_own_page(const HttpRequest& request) const;
  // Null if the request has no key of ours.
  const Person* holder_of_key(const HttpRequest& request) const;

  const bool loopback_;
  std::vector<std::pair<Digest, Person>> keys_;  // in all their spellings
  std::set<std::string> hosts_;
  std::set<std::string> origins_;
};

}  // namespace hearth::api
