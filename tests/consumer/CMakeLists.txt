# A user's project, which knows urscope only as an installed package.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES C CXX)
find_package(urscope 0.1 REQUIRED)

add_executable(hello hello.c)
set_target_properties(hello PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(hello PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(hello PRIVATE urscope::urscope)

enable_testing()
urscope_trace_tests(hello)
add_test(NAME kernels COMMAND hello "${SYCL_PROGRAM}")
