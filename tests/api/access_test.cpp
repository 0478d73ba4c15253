#include "api/access.h"

#include <gtest/gtest.h>

#include "api/http/addresses.h"
#include "api/rate_limit.h"

namespace hearth::api {
namespace {

HttpRequest from(std::string peer, std::string host, decltype(HttpRequest::headers) headers = {}) {
  headers.emplace("host", std::move(host));
  return {.method = "POST", .peer = std::move(peer), .headers = std::move(headers)};
}

int status(const Access& access, const HttpRequest& request, Audience audience) {
  const auto allowed = access.check_site(request).and_then([&] { return access.check(request, audience); });
  return allowed ? 200 : allowed.error().status;
}

TEST(Addresses, KnowLoopbackInEachSpelling) {
  for (const char* address : {"127.0.0.1", "127.8.9.10", "::1", "0:0:0:0:0:0:0:1", "::ffff:127.0.0.1"})
    EXPECT_TRUE(is_loopback_address(address)) << address;
  for (const char* other : {"", "0.0.0.0", "::", "192.0.2.1", "::ffff:192.0.2.1", "127.0.0.1.example", "7f00", "127"})
    EXPECT_FALSE(is_loopback_address(other)) << other;
}

TEST(Access, WithoutAKeyOnlyThisMachineIsTheOwner) {
  const Access access({.host = "0.0.0.0"}, false);
  for (const Audience audience : {Audience::page, Audience::owner}) {
    EXPECT_EQ(status(access, from("127.0.0.1", "localhost:8000"), audience), 200);
    EXPECT_EQ(status(access, from("::ffff:127.0.0.1", "[::1]:8000"), audience), 200);
    EXPECT_EQ(status(access, from("192.0.2.7", "localhost:8000"), audience), 403);
    // A proxy on this machine, or a page whose name now points here.
    EXPECT_EQ(status(access, from("127.0.0.1", "site.example:8000"), audience), 403);
  }
  EXPECT_EQ(status(access, from("192.0.2.7", "studio.local:8000"), Audience::clients), 200);
}

TEST(Access, AProxiedRequestIsNeverLocalAndNeverDrains) {
  std::vector<HttpRequest> proxied = {from("127.0.0.1", "localhost")};
  proxied[0].version = "HTTP/1.0";
  for (const char* header : {"x-forwarded-for", "x-forwarded-host", "forwarded", "via", "x-real-ip"})
    proxied.push_back(from("127.0.0.1", "localhost", {{header, "127.0.0.1"}}));
  for (HttpRequest& request : proxied) {
    for (const bool loopback : {true, false}) {
      EXPECT_EQ(status(Access({}, loopback), request, Audience::people), 403);
      EXPECT_EQ(status(Access({}, loopback), request, Audience::clients), 200);
    }
    request.headers["x-api-key"] = "key";
    EXPECT_EQ(status(Access({.api_key = "key"}, true), request, Audience::owner), 200);
    EXPECT_EQ(status(Access({.api_key = "key"}, true), request, Audience::direct), 403);
  }
}

TEST(Access, WithAKeyItsHolderIsTheOwner) {
  const Access access({.host = "0.0.0.0", .api_key = "key"}, false);
  EXPECT_EQ(status(access, from("192.0.2.7", "studio.local", {{"x-api-key", "key"}}), Audience::owner), 200);
  EXPECT_EQ(status(access, from("192.0.2.7", "studio.local"), Audience::page), 200);
  EXPECT_EQ(status(access, from("127.0.0.1", "localhost"), Audience::clients), 401);
}

TEST(Access, APageUnderAnUnknownNameNeedsTheKey) {
  const auto page_at = [](const std::string& host) {
    return from("127.0.0.1", host, {{"origin", "http://" + host}, {"x-api-key", "key"}});
  };
  const Access open({.host = "0.0.0.0"}, false);
  EXPECT_EQ(status(open, page_at("site.example:8000"), Audience::clients), 403);
  EXPECT_EQ(status(open, page_at("192.0.2.1:8000"), Audience::clients), 200);
  const Access keyed({.host = "0.0.0.0", .api_key = "key"}, false);
  EXPECT_EQ(status(keyed, page_at("studio.local:8000"), Audience::owner), 200);
}

TEST(RateLimit, CountsEachClientOverAnyOneMinute) {
  RateLimit limit(2);
  EXPECT_EQ(limit.take("a", 0), 0);
  EXPECT_EQ(limit.take("a", 50), 0);
  EXPECT_EQ(limit.take("a", 50.5), 10);
  EXPECT_EQ(limit.take("b", 51), 0);
  // The refused one was not counted.
  EXPECT_EQ(limit.take("a", 60), 0);
  EXPECT_EQ(limit.take("a", 61), 49);
  EXPECT_EQ(limit.take("a", 1000), 0);
}

}  // namespace
}  // namespace hearth::api
