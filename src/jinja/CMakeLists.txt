find_program(HEARTH_CARGO cargo REQUIRED)
set(shim ${CMAKE_CURRENT_SOURCE_DIR}/shim)
set(archive ${CMAKE_CURRENT_BINARY_DIR}/release/libhearth_minijinja.a)
# Conda's compilers name a target, which would move the archive.
add_custom_command(
  OUTPUT ${archive}
  COMMAND ${CMAKE_COMMAND} -E env --unset=CARGO_BUILD_TARGET
          ${HEARTH_CARGO} build --quiet --release --manifest-path ${shim}/Cargo.toml --target-dir ${CMAKE_CURRENT_BINARY_DIR}
  COMMAND ${CMAKE_COMMAND} -E touch_nocreate ${archive}
  DEPENDS ${shim}/Cargo.toml ${shim}/lib.rs ${shim}/environment.rs ${shim}/tojson.rs
  COMMENT "Building minijinja")
add_custom_target(minijinja DEPENDS ${archive})

hearth_module(jinja SOURCES template.cpp USES hearth_base ${archive} Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(hearth_jinja minijinja)
