#include "api/http/addresses.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/text.h"

namespace hearth::api {
namespace {

// An IPv4 address comes back mapped into IPv6.
std::optional<in6_addr> parse_address(const std::string& text) {
  in6_addr address{};
  const std::string ipv6 = text.find(':') == std::string::npos ? "::ffff:" + text : text;
  const bool mappable = text.find_first_of(".:") != std::string::npos && text.find('\0') == std::string::npos;
  return mappable && inet_pton(AF_INET6, ipv6.c_str(), &address) == 1 ? std::optional(address) : std::nullopt;
}

}  // namespace

std::optional<SocketEnd> local_end(int socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  if (getsockname(socket, address, &size) != 0) return std::nullopt;
  if (storage.ss_family != AF_INET && storage.ss_family != AF_INET6) return std::nullopt;
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  if (getnameinfo(address, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV) != 0)
    return std::nullopt;
  return SocketEnd{host, std::stoi(port)};
}

bool is_numeric_address(const std::string& text) { return parse_address(text).has_value(); }

bool is_loopback_address(const std::string& text) {
  const auto parsed = parse_address(text);
  if (!parsed) return false;
  const in6_addr* address = &*parsed;
  return IN6_IS_ADDR_LOOPBACK(address) || (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == 127);
}

std::string host_name(std::string_view authority) {
  if (authority.starts_with('[')) return lower_case(authority.substr(1, authority.find(']') - 1));
  // With more than one colon it is a bare IPv6 address, as a flag gives it.
  if (std::ranges::count(authority, ':') == 1) authority = authority.substr(0, authority.find(':'));
  if (authority.ends_with('.')) authority.remove_suffix(1);
  return lower_case(authority);
}

}  // namespace hearth::api
