cmake_minimum_required(VERSION 3.20)
file(STRINGS Cargo.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(urscope VERSION ${version} DESCRIPTION "A tracing layer for oneAPI Unified Runtime" LANGUAGES C)
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

option(URSCOPE_KINETO "Build the plugin for torch.profiler" OFF)
set(URSCOPE_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where Cargo builds")
find_program(URSCOPE_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)

add_custom_target(urscope_cargo ALL
  COMMAND "${URSCOPE_CARGO}" build --release --locked --target-dir "${URSCOPE_CARGO_TARGET_DIR}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)
install(PROGRAMS "${URSCOPE_CARGO_TARGET_DIR}/release/urscope" TYPE BIN)
install(PROGRAMS "${URSCOPE_CARGO_TARGET_DIR}/layer/x86_64-unknown-linux-gnu/layer/liburscope.so" TYPE LIB)
install(FILES include/urscope.h TYPE INCLUDE)

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/urscope")
configure_package_config_file(cmake/urscope-config.cmake.in urscope-config.cmake INSTALL_DESTINATION "${package}"
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(urscope-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/urscope-config.cmake" "${PROJECT_BINARY_DIR}/urscope-config-version.cmake"
  DESTINATION "${package}")

# Paths start from the file itself, so that the installed tree can move.
foreach(folder BINDIR INCLUDEDIR LIBDIR)
  file(RELATIVE_PATH to_${folder} "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_${folder}}")
endforeach()
configure_file(cmake/urscope.pc.in urscope.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/urscope.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

if(URSCOPE_KINETO)
  add_subdirectory(kineto)
endif()
