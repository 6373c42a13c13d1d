// A small SYCL program to trace: y += a * x, many times over, then a sum.
// Its kernels are OpenCL C, so that plain g++ can build it.
#include <sycl/backend/opencl.hpp>
#include <sycl/sycl.hpp>

#include <cstdio>
#include <vector>

static const char *source = R"(
kernel void axpy(global float *y, global const float *x, float a, int n) {
  int i = get_global_id(0);
  if (i < n) y[i] += a * x[i];
}
kernel void sum(global float *total, global const float *y, int n) {
  float all = 0;
  for (int i = 0; i < n; i++) all += y[i];
  *total = all;
})";

int main() {
  constexpr auto opencl = sycl::backend::opencl;
  sycl::queue queue{sycl::cpu_selector_v, sycl::property::queue::in_order{}};
  cl_program program = clCreateProgramWithSource(sycl::get_native<opencl>(queue.get_context()), 1, &source, nullptr, nullptr);
  if (clBuildProgram(program, 0, nullptr, "", nullptr, nullptr) != CL_SUCCESS) return 1;
  auto kernel = [&](const char *name) {
    return sycl::make_kernel<opencl>(clCreateKernel(program, name, nullptr), queue.get_context());
  };
  sycl::kernel axpy = kernel("axpy"), sum = kernel("sum");

  const int n = 1 << 18, steps = 20;
  std::vector<float> ones(n, 1.0f);
  float *x = sycl::malloc_device<float>(n, queue), *y = sycl::malloc_device<float>(n, queue);
  float *total = sycl::malloc_shared<float>(1, queue);
  queue.memcpy(x, ones.data(), n * sizeof(float));
  queue.fill(y, 0.0f, n);
  for (int step = 0; step < steps; step++) {
    queue.submit([&](sycl::handler &handler) {
      handler.set_args(y, x, 0.5f, n);
      handler.parallel_for(sycl::range<1>(n), axpy);
    });
  }
  queue.submit([&](sycl::handler &handler) {
    handler.set_args(total, y, n);
    handler.single_task(sum);
  });
  queue.wait();

  const float result = *total;
  std::printf("sum = %.0f\n", result);
  for (float *memory : {x, y, total}) sycl::free(memory, queue);
  return result == 0.5f * steps * n ? 0 : 1;
}
