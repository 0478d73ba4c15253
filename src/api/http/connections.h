// A thread for each connection to one port. For the thread that accepts them.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

namespace hearth::api {

class Connections {
 public:
  // Raises the process's limit of open files to make room for `most`, and takes fewer where it cannot.
  Connections(size_t most, int port);
  ~Connections() { close(); }

  // False when there is no room for another.
  bool add(std::function<void()> serve);
  // Waits a moment for the threads to end, cuts the sockets of those that do not, and joins them all.
  void close();

 private:
  const size_t most_;
  const int port_;
  bool warned_ = false;
  std::mutex mutex_;
  std::condition_variable ended_one_;
  std::list<std::thread> serving_;
  std::list<std::thread> ended_;
};

}  // namespace hearth::api
