#include "api/http/connections.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "api/http/addresses.h"
#include "base/log.h"

namespace hearth::api {
namespace {

// Descriptors that connections must leave to the cache and the model.
constexpr size_t kOtherFiles = 128;
// Long enough for a client that reads to get its stream's last event.
constexpr auto kGrace = std::chrono::seconds(1);

// macOS starts a process with a limit of 256.
size_t make_room(size_t connections) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= connections + kOtherFiles) return connections;
  const rlimit raised{std::min<rlim_t>(connections + kOtherFiles, limit.rlim_max), limit.rlim_max};
  const size_t files = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
  return files - std::min(kOtherFiles, files / 2);
}

}  // namespace

Connections::Connections(size_t most, int port) : most_(make_room(most)), port_(port) {}

bool Connections::add(std::function<void()> serve) {
  const std::lock_guard lock(mutex_);
  for (; !ended_.empty(); ended_.pop_front()) ended_.front().join();
  if (serving_.size() >= most_) {
    if (!std::exchange(warned_, true)) log::warn("{} connections are open, so new ones are being closed", most_);
    return false;
  }
  const auto place = serving_.emplace(serving_.end());
  try {
    *place = std::thread([this, place, serve = std::move(serve)] {
      serve();
      const std::lock_guard ending(mutex_);
      ended_.splice(ended_.end(), serving_, place);
      ended_one_.notify_one();
    });
  } catch (const std::system_error&) {
    serving_.erase(place);
    return false;
  }
  return true;
}

void Connections::close() {
  std::unique_lock lock(mutex_);
  const auto all_ended = [this] { return serving_.empty(); };
  if (!ended_one_.wait_for(lock, kGrace, all_ended)) {
    // httplib does not tell which socket a thread serves. Descriptors are the lowest free, so ours are among these.
    for (int socket = 0; std::cmp_less(socket, most_ + kOtherFiles); ++socket) {
      if (const auto end = local_end(socket); end && end->port == port_) shutdown(socket, SHUT_RDWR);
    }
    ended_one_.wait(lock, all_ended);
  }
  for (; !ended_.empty(); ended_.pop_front()) ended_.front().join();
}

}  // namespace hearth::api
