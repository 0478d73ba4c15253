find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)

hearth_module(api
  SOURCES
    access.cpp call_reader.cpp caller.cpp conversation_routes.cpp metrics.cpp model_wait.cpp open_requests.cpp
    pending_response.cpp people.cpp prompt_routes.cpp rate_limit.cpp refusal_log.cpp request_trace.cpp routes.cpp server.cpp
    dialects/anthropic_reply.cpp dialects/anthropic_request.cpp dialects/attachments.cpp dialects/built_in_tools.cpp
    dialects/common_fields.cpp dialects/content.cpp dialects/detect.cpp dialects/dialect.cpp dialects/embeddings.cpp
    dialects/infill.cpp dialects/ollama_context.cpp dialects/ollama_reply.cpp dialects/ollama_request.cpp
    dialects/rerank.cpp dialects/tokens.cpp
    dialects/openai_chat.cpp dialects/openai_choices.cpp dialects/openai_common.cpp
    dialects/openai_completions.cpp dialects/responses_items.cpp dialects/responses_reply.cpp dialects/responses_request.cpp
    http/addresses.cpp http/connections.cpp http/listener.cpp
    json/body.cpp json/conversations.cpp json/field.cpp json/ollama_models.cpp json/status.cpp
  USES hearth_base hearth_chat hearth_engine hearth_explain hearth_io hearth_media hearth_scheduler hearth_service httplib::httplib nlohmann_json::nlohmann_json OpenSSL::Crypto
       prometheus-cpp::core)

include(page.cmake)
