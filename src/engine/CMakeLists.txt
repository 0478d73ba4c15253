hearth_module(engine
  SOURCES context.cpp logprobs.cpp model.cpp mtp_head.cpp probe.cpp runtime.cpp sampler.cpp vocabulary.cpp
          weight_files.cpp
  USES hearth_base hearth_kernels llama ${CMAKE_DL_LIBS})
# The tests' scripted server links its own Sampler in place of this file's.
set_source_files_properties(sampler.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
