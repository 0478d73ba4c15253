# It is installed beside libllama, without a package of its own.
find_library(HEARTH_MTMD mtmd HINTS ${LLAMA_LIB_DIR} REQUIRED)

hearth_module(engine
  SOURCES context.cpp logprobs.cpp model.cpp mtp_head.cpp placement.cpp probe.cpp projector.cpp runtime.cpp
          sampler.cpp slot.cpp versions.cpp vocabulary.cpp weight_files.cpp weight_table.cpp
          retrieval/encoder.cpp retrieval/segment_rows.cpp retrieval/text_tokens.cpp retrieval/word_pieces.cpp
  USES hearth_base hearth_kernels hearth_media llama ${HEARTH_MTMD} PkgConfig::utf8proc ${CMAKE_DL_LIBS})
# The tests' scripted server links its own Sampler in place of this file's.
set_source_files_properties(sampler.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# A libllama that was built outside its git history calls itself build 1. conda's record then has the number.
set(llama_build ${LLAMA_BUILD_NUMBER})
file(GLOB llama_record ${llama_DIR}/../../../conda-meta/llama.cpp-*.json)
if(llama_record MATCHES "llama\\.cpp-([0-9.]+)-[^/]*$")
  set(llama_build ${CMAKE_MATCH_1})
elseif(NOT llama_build GREATER 1)
  set(llama_build unknown)
endif()
set_source_files_properties(versions.cpp PROPERTIES COMPILE_DEFINITIONS
  "HEARTH_VERSION=\"${PROJECT_VERSION}\";HEARTH_LLAMA_BUILD=\"${llama_build}\"")
