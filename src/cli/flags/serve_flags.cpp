#include "cli/flags/serve_flags.h"

#include <cmath>

#include "base/platform.h"
#include "base/text.h"
#include "cli/flags/values.h"

namespace hearth::cli {
namespace {

// libllama has 256 sequences in all, of which one is spare. Each costs a snapshot's worth of memory.
constexpr int64_t kMostSequences = 64;

constexpr const char* kSamplingHelp = "In place of the model's own";

void add_load_flags(Command& command, service::Options& service) {
  command.group("LOAD");
  const auto sequences = [](const std::string& text) {
    return parse_whole(text, 1, kMostTokens).map([](int64_t count) { return std::min(count, kMostSequences); });
  };
  command.flag("--max-num-seqs", parsed(service.most_running, "N", sequences),
               fmt::format("Requests that run together; more than {0} is taken as {0}", kMostSequences));
  command.flag("--prefill-step-size", whole(service.chunk_tokens, 1),
               fmt::format("The most tokens in one step of a prefill (default: {} on a GPU, else {})",
                           engine::kGpuBatchTokens, engine::kCpuBatchTokens));
  using enum scheduler::Draft;
  command.flag("--draft",
               choice(service.draft, {{"auto", automatic}, {"none", none}, {"lookup", lookup}, {"mtp", mtp}}),
               "Speculative decoding: wherever it pays; or only from the conversation, or from the MTP head");
  command.flag("--draft-tokens", whole(service.draft_tokens, 1, 64).showing(""),
               "The longest draft (default: the method's own choice)");
}

void add_cache_flags(Command& command, service::Options& service) {
  command.group("CACHE");
  add_folder_flag(command, service.store);
  add_limit_flags(command, service.store);
  add_shared_flag(command, service.shared);
  command.flag("--cache-ram", byte_size(service.cache_ram),
               "Memory for cached state (default: a quarter of what the model leaves)");
  command.flag("--cache-min-free", byte_size(service.store.min_free).showing("5G"),
               "Disk space that the cache leaves free");
  command.flag("--reuse", choice(service.reuse, {{"on", true}, {"off", false}}),
               "With off, every prompt is computed from its start and no state is kept");
  // The flag counts what an interrupt can cost, which includes the slack at both ends.
  constexpr size_t kSlacks = 2 * cache::kSlack;
  const auto interval = [](const std::string& text) {
    return parse_whole(text, 2 * kSlacks, kMostTokens).map([](size_t tokens) { return tokens - kSlacks; });
  };
  command.flag("--snapshot-interval",
               parsed(service.reply_interval, "N", interval).showing(shown(service.reply_interval + kSlacks)),
               "The most tokens of a streamed reply that an interrupt can cost");
  chat::PromptPolicy& policy = service.prompting;
  using enum chat::Stabilize;
  command.flag("--stabilize", choice(policy.stabilize, {{"off", off}, {"ids", ids}, {"agents", agents}, {"all", all}}),
               "Which of a client's rewrites leave the prompt as the model saw it, to keep it cached");
  using enum chat::ReasoningHistory;
  command.flag("--reasoning-history", choice(policy.reasoning_history, {{"keep", keep}, {"template", as_template}}),
               "Keep earlier reasoning in the prompt, or drop it at each user message as the template does");
  command.flag("--interrupted-replies", choice(policy.restore_interrupted, {{"drop", false}, {"restore", true}}),
               "What becomes of an interrupted reply that the client leaves out of its history");
  command.flag("--rewarm", choice(service.rewarm, {{"on", true}, {"off", false}}),
               "After a change of weights or of libllama, compute the last day's conversations again while idle");
  command.flag("--no-excerpts", toggle(service.excerpts, false),
               "Quote no prompt in a report, a title or the debug log");
}

}  // namespace

void add_reply_flags(Command& command, scheduler::ReplyDefaults& defaults) {
  command.group("REPLIES, where a request does not say");
  command.flag("--max-tokens", whole(defaults.max_tokens, 1), "The longest reply (default: the room in the context)");
  command.flag("--no-thinking,--no-think", toggle(defaults.no_thinking),
               "Answer without reasoning first, even if asked to");
  command.flag("--loop-guard", choice(defaults.loop_guard, {{"on", true}, {"off", false}}),
               "Close reasoning that repeats itself, so that the model answers");
  scheduler::SamplingChoices& sampling = defaults.sampling;
  command.flag("--default-temperature", real(sampling.temperature, 0, 2), kSamplingHelp);
  command.flag("--default-top-p", real(sampling.top_p, 0, 1), kSamplingHelp);
  const auto top_k = [](const std::string& text) {
    return parse_whole(text, -1, kMostTokens).map([](int count) { return std::max(count, 0); });
  };
  command.flag("--default-top-k", parsed(sampling.top_k, "N", top_k), kSamplingHelp);
  command.flag("--default-min-p", real(sampling.min_p, 0, 1), kSamplingHelp);
  command.flag("--default-repetition-penalty", real(sampling.repetition_penalty, 0.01, 10), kSamplingHelp);
  command.flag("--default-presence-penalty", real(sampling.presence_penalty, -2, 2), kSamplingHelp);
  command.flag("--default-frequency-penalty", real(sampling.frequency_penalty, -2, 2), kSamplingHelp);
}

void add_engine_flags(Command& command, engine::ModelOptions& model, int& threads, engine::KvType& kv_type) {
  threads = compute_threads();
  command.flag("--threads", whole(threads, 1, 512), "CPU threads for the model");
  command.flag("--gpu-layers,--n-gpu-layers,-ngl", whole(model.gpu_layers, INT32_MIN, INT32_MAX).showing(""),
               "Layers to put on the GPU (default: all, where there is one)");
  const auto all_layers = [&model](const std::string& text) {
    return parse_switch(text).map([&model](bool on) { model.cpu_moe = on ? engine::kAllLayers : model.cpu_moe; });
  };
  command.flag("--n-cpu-moe,-ncmoe", whole(model.cpu_moe, 0),
               "Keep the experts of the first N layers in RAM (default: as few as leave a long context on the GPU)");
  command.flag("--cpu-moe,-cmoe", {.set = all_layers}, "Keep all the experts in RAM");
  const auto add_override = [&model](const std::string& text) {
    return engine::TensorOverride::parse(text).map([&model](const auto& one) { model.overrides.push_back(one); });
  };
  command.flag("--override-tensor,-ot",
               {.type = "PATTERN=BUFFER", .set = add_override, .several = true, .one_word = true},
               "Where the tensors whose names match go, as in exps=CPU or blk.4.ffn=CUDA0");
  const std::vector<std::string> kernels = {"hearth", "ggml", "avx2"};
  const auto choose_kernels = [&model, kernels](const std::string& text) {
    return parse_choice(text, kernels).map([&](size_t index) {
      model.own_kernels = kernels[index] != "ggml";
      model.only_avx2 = kernels[index] == "avx2";
    });
  };
  command.flag("--kernels", {braced(kernels), kernels[0], choose_kernels},
               "Whose CPU kernels run; avx2 is Hearth's without AVX-512");
  using enum engine::KvType;
  command.flag(
      "--kv-cache-dtype",
      choice(kv_type, {{"f16", f16}, {"q8_0", q8_0}, {"q4_0", q4_0}, {"bf16", f16}, {"int8", q8_0}, {"int4", q4_0}}),
      "The type of attention's state; the last three are qMLX's names for the first three");
}

void add_folder_flag(Command& command, store::Options& store) {
  store.cache_dir = user_cache_dir();
  command.flag("--cache-dir", path(store.cache_dir, "PATH"), "The folder that holds hearth-store");
  command.flag("--cache-key-file",
               parsed(store.seal, "FILE", [](const std::string& file) { return io::Seal::read(expand_home(file)); }),
               "A key of 64 hex digits, with which the store and the bucket are encrypted");
}

void add_shared_flag(Command& command, std::optional<shared::Address>& address) {
  const auto parse = [](const std::string& text) -> Result<std::optional<shared::Address>> {
    if (text.empty()) return std::nullopt;
    return shared::Address::parse(text);
  };
  command.flag("--shared-cache", parsed(address, "s3://BUCKET/PREFIX", parse),
               "A bucket that replicas share; AWS_ENDPOINT_URL, AWS_REGION and the key variables apply");
}

void add_limit_flags(Command& command, store::Options& store) {
  const auto capacity = [](const std::string& text) {
    return text == "unlimited" ? uint64_t{1} << 60 : parse_size(text);
  };
  command.flag("--cache-size", parsed(store.capacity, "SIZE", capacity).showing("100G"),
               "Disk for the cache, in bytes or as in 100G; 0 for none, or unlimited");
  const auto seconds = [](const std::string& text) {
    return parse_real(text, 0, 1e5).map([](double days) { return static_cast<int64_t>(std::ceil(days * kDay)); });
  };
  command.flag("--cache-expiry", parsed(store.expiry, "DAYS", seconds).showing("30"),
               "Days after which an unused entry goes; 0 for never");
}

void add_model_flags(Command& command, service::Options& service) {
  command.group("MODEL");
  const auto tokens = [](const std::string& text) -> Result<int64_t> {
    if (!text.ends_with('k') && !text.ends_with('K')) return parse_whole(text, 64, kMostTokens);
    return parse_whole(text.substr(0, text.size() - 1), 1, kMostTokens / 1024).map([](int64_t count) {
      return count * 1024;
    });
  };
  command.flag("--ctx-size", parsed(service.context, "N", tokens),
               "Tokens of context, as in 32768 or 32k (default: what fits)");
  add_engine_flags(command, service.model, service.threads, service.kv_type);
  command.flag("--gpu-memory", byte_size(service.gpu_limit),
               "The most of the GPU's memory to plan for (default: what is free)");
  command.flag("--chat-template", path(service.chat_template, "FILE"), "A Jinja template, in place of the model's own");
  command.flag("--lora", path(service.model.adapter, "FILE"), "A LoRA adapter for the model, as a GGUF");
  command.flag("--mmproj", path(service.projector, "PATH"), "The vision projector (default: the one beside the model)");
  command.flag("--text-only,--no-mllm", toggle(service.text_only), "Neither fetch nor load a vision projector");
  command.flag("--image-tokens", whole(service.image_tokens, 16, kSegmentTokens),
               "The most tokens for one image, which is scaled to fit");
  add_load_flags(command, service);
}

void add_service_flags(Command& command, service::Options& service) {
  add_model_flags(command, service);
  add_cache_flags(command, service);
}

void add_fleet_flags(Command& command, service::FleetOptions& fleet) {
  command.group("SEVERAL MODELS");
  command.flag("--idle-unload", real(fleet.idle_unload_seconds, 0, 1e9, "SECONDS"),
               "Unload a model that has been idle this long; 0 for never");
  command.flag("--max-loaded-models", whole(fleet.most_loaded, 0),
               "Chat models in memory at once; 0 for as many as fit");
}

void add_server_flags(Command& command, api::ServerOptions& server) {
  command.group("NETWORK");
  command.flag("--host", text(server.host, "ADDRESS"), "The address to listen on");
  command.flag("--port", whole(server.port, 0, 65535), "The port; 0 for any free one");
  const auto key = [](const std::string& text) -> Result<std::string> {
    if (trim(text).empty()) return fail("the key is empty, as from a variable that is not set; give one, or no flag");
    return std::string(trim(text));
  };
  command.flag("--api-key", parsed(server.api_key, "KEY", key),
               "The key that clients must send; HEARTH_API_KEY keeps it out of the list of processes");
  command.flag(
      "--api-keys",
      parsed(server.members, "FILE", [](const std::string& file) { return api::read_members(expand_home(file)); }),
      "A line NAME KEY [GROUP] for each person, who then sees only their own conversations");
  command.flag("--allowed-hosts", words(server.allowed_hosts, "NAME"),
               "Host names that a loopback listener takes beside its own, or *");
  command.flag("--cors-origins", words(server.cors_origins, "ORIGIN"), "Web origins that may call the server, or *");
  command.flag("--rate-limit", whole(server.rate_limit, 0),
               "Requests a minute for each person or address; 0 for no limit");
  command.flag("--max-concurrent-requests", whole(server.max_concurrent_requests, 1),
               "Requests running and waiting, past which the next gets a 503");
  command.flag("--max-request-bytes",
               byte_size(server.max_request_bytes).showing(format_size(server.max_request_bytes)),
               "The largest request; 0 for no limit");
  command.flag("--timeout", real(server.timeout_seconds, 0, 1e9, "SECONDS"),
               "The longest that a request may take; 0 for no limit");
  command.flag("--keep-alive", real(server.keep_alive_seconds, 0.01, 3600, "SECONDS"),
               "The time between signs of life to a client that waits");
}

void add_name_flag(Command& command, std::string& name) {
  command.flag("--served-model-name", text(name, "NAME"), "The model's name in the APIs");
}

}  // namespace hearth::cli
