// Kernels for SYCL programs that plain g++ builds: OpenCL C, through interop.
#pragma once
#include <sycl/backend/opencl.hpp>
#include <sycl/sycl.hpp>

#include <cstdlib>

inline const char *kernel_source = R"(
kernel void axpy(global float *y, global const float *x, float a, int n) {
  int i = get_global_id(0);
  if (i < n) y[i] += a * x[i];
}
kernel void scale(global float *y, local float *scratch, float a) {
  scratch[get_local_id(0)] = y[get_global_id(0)];
  y[get_global_id(0)] = a * scratch[get_local_id(0)];
}
kernel void plain(global int *data) { data[1] = 1; }
kernel void first(global int *data) { data[0] += 1; }
kernel void second(global int *data) { data[0] += 2; }
kernel void third(global int *data) { data[0] += 3; }
kernel void known(volatile global int *data) { for (int i = 0; i < 1000000; i++) data[2] = i; }
kernel void spin(volatile global int *data, int us) { for (int i = 0; i < 2000 * us; i++) data[2] = i; }
kernel void add_one(global float *data) { data[get_global_id(0)] += 1; }
kernel void poke(global int *at) { *at = 1; }
kernel void await(volatile global int *flag) { while (!*flag) {} }
)";

struct Kernels {
  sycl::context context;
  cl_program program;

  explicit Kernels(const sycl::queue &queue) : context(queue.get_context()) {
    program = clCreateProgramWithSource(sycl::get_native<sycl::backend::opencl>(context), 1, &kernel_source, nullptr, nullptr);
    if (clBuildProgram(program, 0, nullptr, "", nullptr, nullptr) != CL_SUCCESS) std::abort();
  }

  sycl::kernel operator[](const char *name) const {
    cl_kernel native = clCreateKernel(program, name, nullptr);
    sycl::kernel kernel = sycl::make_kernel<sycl::backend::opencl>(native, context);
    clReleaseKernel(native);
    return kernel;
  }
};

template <class... Args> sycl::event launch(sycl::queue &queue, const sycl::kernel &kernel, size_t items, Args... args) {
  return queue.submit([&](sycl::handler &handler) {
    handler.set_args(args...);
    handler.parallel_for(sycl::range<1>(items), kernel);
  });
}
