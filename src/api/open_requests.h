// The requests that wait for the model or run on it: a limit on their number, and their names. Safe from any thread.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <string>

namespace hearth::api {

class OpenRequests {
 public:
  // A request is open for as long as this lasts. It must not outlive the OpenRequests.
  class Ticket {
   public:
    Ticket(OpenRequests& all, std::string response_id, std::string person)
        : all_(all), response_id_(std::move(response_id)), person_(std::move(person)) {}
    ~Ticket();

    void set_uid(uint64_t uid) { uid_ = uid; }
    bool cancelled() const { return cancelled_; }

   private:
    friend OpenRequests;
    OpenRequests& all_;
    const std::string response_id_;
    const std::string person_;
    std::atomic<uint64_t> uid_ = 0;  // zero until the scheduler has given one
    std::atomic<bool> cancelled_ = false;
  };

  explicit OpenRequests(size_t most) : most_(most) {}

  // Null when there is no room. A named person may have half of it.
  std::unique_ptr<Ticket> admit(std::string response_id, std::string person = "");
  // Marks the request with this response id or uid, and returns whether there is one. A named person has only their
  // own.
  bool cancel(std::string_view name, std::string_view person = "");
  bool empty() const;

 private:
  const size_t most_;
  mutable std::mutex mutex_;
  std::list<Ticket*> tickets_;
};

}  // namespace hearth::api
