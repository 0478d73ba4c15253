#include "cli/status.h"

#include "base/units.h"
#include "cli/terminal/inert_text.h"
#include "engine/versions.h"

namespace hearth::cli {
namespace {

// Of a server that may be of another version, so that what is absent reads as nothing.
const models::Json& at(const models::Json& json, std::initializer_list<const char*> path) {
  const models::Json* found = &json;
  for (const char* key : path) found = &models::member(*found, key);
  return *found;
}

int64_t number_at(const models::Json& json, std::initializer_list<const char*> path) {
  return models::count_of(at(json, path)).value_or(0);
}

std::string text_at(const models::Json& json, std::initializer_list<const char*> path) {
  return inert_line(models::text_of(at(json, path)));
}

void print_cache(const models::Json& cache) {
  const int64_t prompt = number_at(cache, {"tokens", "prompt"});
  fmt::print("reused: {}% of {} prompt tokens, in {} hits and {} misses\n",
             100 * number_at(cache, {"tokens", "cached"}) / std::max<int64_t>(prompt, 1), prompt,
             number_at(cache, {"requests", "hits"}), number_at(cache, {"requests", "misses"}));
  for (const char* tier : {"ram", "disk"}) {
    const int64_t budget = number_at(cache, {tier, "budget"});
    fmt::print("{}: {} of {}\n", tier, format_size(number_at(cache, {tier, "bytes"})),
               budget >= int64_t{1} << 60 ? "no limit" : format_size(budget));
  }
  if (!at(cache, {"shared"}).is_object()) return;
  fmt::print("shared: {} is {}; {} fetched, {} sent\n", text_at(cache, {"shared", "name"}),
             at(cache, {"shared", "healthy"}) == true ? "working" : "failing",
             format_size(number_at(cache, {"shared", "bytes_fetched"})),
             format_size(number_at(cache, {"shared", "bytes_sent"})));
}

}  // namespace

Result<> show_status(const Remote& remote, bool json) {
  const auto status = ask_json(remote, "/v1/status");
  HEARTH_TRY(status);
  if (text_at(*status, {"status"}).empty()) return fail("{} is not a Hearth server", remote.base_url());
  if (json) {
    fmt::print("{}\n", status->dump(2));
    return {};
  }
  if (const models::Json& versions = at(*status, {"versions"}); versions.is_object()) {
    fmt::print("{}\n", engine::Versions{text_at(versions, {"hearth"}), text_at(versions, {"libllama"}),
                                        text_at(versions, {"ggml"})}
                           .line());
  }
  if (text_at(*status, {"status"}) == "not_loaded") {
    fmt::print("{} is loading its model\n", remote.base_url());
    return {};
  }
  constexpr std::string_view kRow = "{:<8}  {:>10}  {:>7}  {:<9}  {}\n";
  fmt::print(kRow, "STATE", "MEMORY", "CONTEXT", "KIND", "MODEL");
  for (const models::Json& model : at(*status, {"models"})) {
    const std::string state = text_at(model, {"hearth", "state"});
    const int64_t context = number_at(model, {"max_model_len"});
    fmt::print(kRow, state, state == "unloaded" ? "-" : format_size(number_at(model, {"hearth", "bytes"})),
               context > 0 ? std::to_string(context) : "-", text_at(model, {"hearth", "kind"}), text_at(model, {"id"}));
    if (const int64_t bytes = number_at(model, {"hearth", "ram_weights", "bytes"}); bytes > 0 && state != "unloaded") {
      fmt::print("  split: {} of its weights, from {} layers, stay in RAM\n", format_size(bytes),
                 number_at(model, {"hearth", "ram_weights", "layers"}));
    }
  }
  fmt::print("\nrequests: {} running, {} waiting, {} done\n", number_at(*status, {"num_running"}),
             number_at(*status, {"num_waiting"}), number_at(*status, {"total_requests_processed"}));
  for (const models::Json& request : at(*status, {"requests"})) {
    fmt::print("  #{} on {}: {} after {} s; {} of {} tokens cached, {} written\n", text_at(request, {"request_id"}),
               text_at(request, {"model"}), text_at(request, {"phase"}), number_at(request, {"elapsed_s"}),
               number_at(request, {"cached_tokens"}), number_at(request, {"prompt_tokens"}),
               number_at(request, {"completion_tokens"}));
  }
  print_cache(at(*status, {"cache"}));
  return {};
}

}  // namespace hearth::cli
