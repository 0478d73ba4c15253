find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(indicators REQUIRED)

hearth_module(models
  SOURCES
    aliases.cpp architecture.cpp file.cpp gguf_names.cpp gguf_writer.cpp json.cpp on_disk.cpp progress.cpp
    resolve.cpp selection.cpp synthetic.cpp vocabulary.cpp
    hub/cache.cpp hub/client.cpp hub/download.cpp hub/http.cpp hub/settings.cpp
    import/affine.cpp import/config.cpp import/convert.cpp import/inventory.cpp import/quantisation.cpp
    import/safetensors.cpp import/tensors.cpp import/tokenizer.cpp
  USES hearth_base ggml::ggml ggml::ggml-base nlohmann_json::nlohmann_json CURL::libcurl OpenSSL::Crypto
    indicators::indicators)
