hearth_module(engine
  SOURCES context.cpp grammar.cpp logprobs.cpp model.cpp mtp_head.cpp probe.cpp runtime.cpp sampler.cpp vocabulary.cpp
          weight_files.cpp
  USES hearth_base hearth_kernels llama ${CMAKE_DL_LIBS})
