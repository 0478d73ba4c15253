# It is installed beside libllama, without a package of its own.
find_library(HEARTH_MTMD mtmd HINTS ${LLAMA_LIB_DIR} REQUIRED)
pkg_check_modules(image_codecs REQUIRED IMPORTED_TARGET GLOBAL libpng libturbojpeg libwebp)

hearth_module(engine
  SOURCES bitmap.cpp context.cpp embedder.cpp logprobs.cpp model.cpp mtp_head.cpp probe.cpp projector.cpp runtime.cpp sampler.cpp
          slot.cpp vocabulary.cpp weight_files.cpp
  USES hearth_base hearth_kernels llama ${HEARTH_MTMD} PkgConfig::image_codecs ${CMAKE_DL_LIBS})
# The tests' scripted server links its own Sampler in place of this file's.
set_source_files_properties(sampler.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
