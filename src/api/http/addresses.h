// Network addresses and names, as text. Nothing here asks a resolver. Safe from any thread.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hearth::api {

struct SocketEnd {
  std::string address;
  int port = 0;
};

// Nothing for a descriptor that is not an IP socket.
std::optional<SocketEnd> local_end(int socket);

bool is_numeric_address(const std::string& text);
// In 127.0.0.0/8, written for either protocol, or ::1.
bool is_loopback_address(const std::string& text);

// The name in a Host header: in lower case, and without its port, its brackets or a last dot.
std::string host_name(std::string_view authority);

}  // namespace hearth::api
