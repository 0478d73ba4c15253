find_package(httplib REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)

hearth_module(api
  SOURCES access.cpp addresses.cpp anthropic_reply.cpp anthropic_request.cpp body.cpp common_fields.cpp connections.cpp
          detect.cpp dialect.cpp exchange.cpp field.cpp http.cpp metrics.cpp open_requests.cpp openai_chat.cpp
          openai_common.cpp openai_completions.cpp prompt_routes.cpp rate_limit.cpp responses_reply.cpp
          responses_request.cpp routes.cpp server.cpp status.cpp
  USES hearth_base hearth_chat hearth_scheduler httplib::httplib nlohmann_json::nlohmann_json OpenSSL::Crypto
       prometheus-cpp::core)

include(page.cmake)
