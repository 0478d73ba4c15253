// The envelope that chat completions and completions put around their choices. For one thread.
#pragma once

#include "api/dialects/dialect.h"

namespace hearth::api {

// Writes one choice. What it returns are objects for `choices`, without their index.
class ChoiceWriter {
 public:
  virtual ~ChoiceWriter() = default;

  virtual Json opening() = 0;
  virtual Json keep_alive() = 0;
  virtual std::vector<Json> on_delta(const chat::Delta& delta) = 0;
  // They go out with the next chunk.
  virtual void on_logprobs(const scheduler::Logprobs& logprobs) = 0;
  // The last has the finish reason.
  virtual std::vector<Json> closing(scheduler::Ending ending) = 0;
  virtual Json whole(scheduler::Ending ending) = 0;
};

struct ChoicesStyle {
  const char* id_prefix;
  const char* object;
  const char* chunk_object;
  bool null_usage;  // a chunk without the usage has the field all the same
};

// Reads `n` and `stream_options`.
Call call_with_choices(scheduler::Request request, const Field& body, const Settings& settings,
                       const ChoicesStyle& style, const std::function<std::unique_ptr<ChoiceWriter>()>& make_writer);

}  // namespace hearth::api
