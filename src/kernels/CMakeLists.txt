find_package(hwy REQUIRED)

hearth_module(kernels
  SOURCES attention.cpp attention_tiles.cpp codebook.cpp convolution.cpp delta_net.cpp float_product.cpp hook.cpp
          in_place.cpp matmul.cpp quant_product.cpp rowwise.cpp state_copy.cpp target.cpp worker.cpp
  USES hearth_base ggml::ggml ggml::ggml-base hwy::hwy)

# Left on x86 are AVX-512 with VNNI, AVX2 and the SSE2 baseline: the others add compile time and little speed.
# Scalable vectors cannot be array elements, so those machines use NEON or Highway's emulation.
target_compile_definitions(hearth_kernels PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_RVV)")
# A token must round alike on the one-token and the batched path, so only explicit MulAdds may fuse.
target_compile_options(hearth_kernels PRIVATE -ffp-contract=off)
# Highway compiles a file again for each target, by having it include itself.
set_target_properties(hearth_kernels PROPERTIES UNITY_BUILD OFF)
