// A correct, single-threaded SYCL program that uses much of the API: USM, buffers, rectangles, events and kernels.
#include "kernels.hpp"

#include <cstdio>
#include <vector>

int main(int argc, char **argv) {
  const float a = argc > 1 ? std::atof(argv[1]) : 1.0f;
  const int n = 512;
  sycl::queue queue{sycl::cpu_selector_v};
  Kernels kernels(queue);
  sycl::kernel axpy = kernels["axpy"], scale = kernels["scale"];

  std::vector<float> host(n, 2.0f);
  float *x = sycl::malloc_device<float>(n, queue), *y = sycl::malloc_shared<float>(n, queue);
  float *pinned = sycl::aligned_alloc_host<float>(64, n, queue);
  sycl::event copied = queue.memcpy(x, host.data(), n * sizeof(float)), filled = queue.fill(y, 3.0f, n);
  sycl::event launched = queue.submit([&](sycl::handler &handler) {
    handler.depends_on({copied, filled});
    handler.set_args(y, x, a, n);
    handler.parallel_for(sycl::range<1>(n), axpy);
  });
  queue.memcpy(pinned, y, n * sizeof(float), launched).wait();
  queue.memset(x, 0, 64).wait();
  queue.ext_oneapi_submit_barrier().wait();

  {
    sycl::buffer<float> line(host.data(), sycl::range<1>(n));
    queue.submit([&](sycl::handler &handler) {
      handler.set_args(sycl::accessor(line, handler), sycl::local_accessor<float>(16, handler), 4.0f);
      handler.parallel_for(sycl::nd_range<1>(n, 16), scale);
    });
    sycl::buffer<float, 2> from(sycl::range<2>(8, 8)), to(sycl::range<2>(8, 8));
    queue.submit([&](sycl::handler &handler) { handler.fill(sycl::accessor(from, handler, sycl::write_only), 1.0f); });
    queue.submit([&](sycl::handler &handler) {
      handler.copy(sycl::accessor(from, handler, sycl::range<2>(2, 3), sycl::id<2>(1, 1), sycl::read_only),
                   sycl::accessor(to, handler, sycl::range<2>(2, 3), sycl::id<2>(4, 2), sycl::write_only));
    });
    queue.wait();
  }

  std::fprintf(stderr, "%s: %g %g\n", queue.get_device().get_info<sycl::info::device::name>().c_str(), pinned[0], host[0]);
  const bool right = pinned[0] == 3 + 2 * a && host[0] == 8;
  for (float *memory : {x, y, pinned}) sycl::free(memory, queue);
  return !right;
}
