find_package(CLI11 REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)

hearth_module(cli
  SOURCES
    arguments.cpp models.cpp pull.cpp serve.cpp status.cpp
    bench/agent.cpp bench/engine.cpp
    chat/chat.cpp chat/keyboard.cpp chat/saved_chat.cpp chat/screen.cpp chat/session.cpp
    client/completion.cpp client/message_json.cpp client/remote.cpp
    doctor/abilities.cpp doctor/dialogue.cpp doctor/doctor.cpp doctor/findings.cpp doctor/machine.cpp
    doctor/report.cpp doctor/restore_trial.cpp doctor/turns.cpp
    fit/fit.cpp fit/planner.cpp
    flags/command.cpp flags/completions.cpp flags/config_file.cpp flags/man_page.cpp flags/model_settings.cpp flags/qmlx.cpp
    flags/serve_flags.cpp flags/sources.cpp flags/suggestion.cpp flags/values.cpp
    cache/bucket.cpp cache/folder.cpp
    launch/launch.cpp launch/plans.cpp
    terminal/inert_text.cpp terminal/output.cpp terminal/signals.cpp
    tune/settings.cpp
  USES hearth_api hearth_base hearth_cache hearth_chat hearth_engine hearth_io hearth_models hearth_explain hearth_scheduler hearth_service hearth_shared hearth_store
    CLI11::CLI11 PkgConfig::libedit)

add_executable(hearth main.cpp)
target_link_libraries(hearth PRIVATE hearth_cli)

# The program prints its own completions and manual page.
function(hearth_install_printed file folder)
  add_custom_command(TARGET hearth POST_BUILD COMMAND hearth ${ARGN} > ${CMAKE_CURRENT_BINARY_DIR}/${file})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${file} DESTINATION ${folder})
endfunction()
hearth_install_printed(hearth ${CMAKE_INSTALL_DATADIR}/bash-completion/completions completions bash)
hearth_install_printed(_hearth ${CMAKE_INSTALL_DATADIR}/zsh/site-functions completions zsh)
hearth_install_printed(hearth.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d completions fish)
hearth_install_printed(hearth.1 ${CMAKE_INSTALL_MANDIR}/man1 manual)
