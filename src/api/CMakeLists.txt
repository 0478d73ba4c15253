find_package(httplib REQUIRED)

hearth_module(api
  SOURCES anthropic_reply.cpp anthropic_request.cpp common_fields.cpp dialect.cpp exchange.cpp field.cpp
          openai_chat.cpp openai_common.cpp openai_completions.cpp responses_reply.cpp responses_request.cpp
          server.cpp status.cpp
  USES hearth_base hearth_chat hearth_scheduler httplib::httplib nlohmann_json::nlohmann_json)

include(page.cmake)
