# The toolchain file of `make test-asan`, `make test-tsan` and `make fuzz`: the clang in CLANG_PREFIX, which has
# libFuzzer, with the standard library and the system headers of the compiler on PATH, which libllama goes with.
# HEARTH_SANITIZE is address or thread.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CLANG_PREFIX HEARTH_SANITIZE)

execute_process(COMMAND c++ -print-libgcc-file-name OUTPUT_VARIABLE libgcc OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND c++ -print-sysroot OUTPUT_VARIABLE sysroot OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET libgcc PARENT_PATH gcc_folder)
set(CMAKE_CXX_COMPILER ${CLANG_PREFIX}/bin/clang --driver-mode=g++ --no-default-config
                       --gcc-install-dir=${gcc_folder} --sysroot=${sysroot})
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L$ENV{CONDA_PREFIX}/lib -Wl,-rpath,$ENV{CONDA_PREFIX}/lib")

set(CMAKE_CXX_FLAGS_INIT "-isystem $ENV{CONDA_PREFIX}/include -gline-tables-only -D_GLIBCXX_ASSERTIONS")
if(HEARTH_SANITIZE STREQUAL "address")
  string(APPEND CMAKE_CXX_FLAGS_INIT " -fsanitize=address,undefined -fno-sanitize-recover=all")
else()
  string(APPEND CMAKE_CXX_FLAGS_INIT " -fsanitize=thread")
endif()
