# Builds alone, or as part of urscope with -DURSCOPE_KINETO=ON. Python3_EXECUTABLE chooses the PyTorch.
cmake_minimum_required(VERSION 3.20)
project(urscope_kineto LANGUAGES CXX)
include(GNUInstallDirs)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python3_EXECUTABLE}" -c
          "import sys, torch; print(torch.__path__[0], sys.prefix, int(torch.compiled_with_cxx11_abi()), sep=';', end='')"
  OUTPUT_VARIABLE torch
  RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "${Python3_EXECUTABLE} has no PyTorch. Set Python3_EXECUTABLE to a Python that has.")
endif()
list(POP_FRONT torch torch_folder python_prefix cxx11_abi)

# A wheel holds these itself, and conda keeps them in the prefix.
find_library(URSCOPE_TORCH_CPU torch_cpu PATHS "${torch_folder}/lib" "${python_prefix}/lib" NO_DEFAULT_PATH REQUIRED)
find_path(URSCOPE_FMT fmt/format.h HINTS "${torch_folder}/include" "${python_prefix}/include" REQUIRED)

add_library(urscope_kineto MODULE plugin.cpp)
target_compile_features(urscope_kineto PRIVATE cxx_std_20)
target_compile_definitions(urscope_kineto PRIVATE FMT_HEADER_ONLY KINETO_NAMESPACE=libkineto
                                                  _GLIBCXX_USE_CXX11_ABI=${cxx11_abi})
target_include_directories(urscope_kineto PRIVATE ../include)
target_include_directories(urscope_kineto SYSTEM PRIVATE "${torch_folder}/include/kineto" "${URSCOPE_FMT}")
target_link_libraries(urscope_kineto PRIVATE "${URSCOPE_TORCH_CPU}" ${CMAKE_DL_LIBS})
install(TARGETS urscope_kineto DESTINATION "${CMAKE_INSTALL_LIBDIR}")
