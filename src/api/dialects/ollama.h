// Ollama's /api/chat and /api/generate. The dialects are safe from any thread; a responder is for one.
#pragma once

#include "api/dialects/dialect.h"

namespace hearth::api {

class OllamaDialect : public Dialect {
 public:
  Json error(int status, const Refusal& refusal) const override;
  const char* stream_type() const override { return "application/x-ndjson"; }
};

class OllamaChat final : public OllamaDialect {
 public:
  Call read(const Field& body, const Settings& settings) override;
};

class OllamaGenerate final : public OllamaDialect {
 public:
  Call read(const Field& body, const Settings& settings) override;
};

struct OllamaReply {
  std::string id;
  std::string model;
  bool is_chat = false;
  // For /api/generate, unless its prompt is raw: the messages that its `context` holds before the reply.
  std::optional<std::vector<chat::Message>> context;
};

std::unique_ptr<Responder> make_ollama_responder(OllamaReply reply);

}  // namespace hearth::api
