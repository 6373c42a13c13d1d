// A SYCL program with the mistake that its argument names. Each line that `check` should name says so.
#include "kernels.hpp"

#include <cstdio>
#include <string>
#include <vector>

static void make(const std::string &mistake, sycl::queue &queue) {
  Kernels kernels(queue);
  // With a count of 0 it touches nothing, so a wrong address does no harm.
  const sycl::kernel axpy = kernels["axpy"];
  float *x = sycl::malloc_device<float>(1024, queue); // usm-leak
  float *y = sycl::malloc_device<float>(512, queue);
  std::vector<float> host(4096);
  auto tolerate = [](auto work) {
    try {
      work();
    } catch (const sycl::exception &) {
    }
  };

  if (mistake == "invalid-free") tolerate([&] { sycl::free(x + 4, queue); });
  if (mistake == "copy-too-long") tolerate([&] { queue.memcpy(host.data(), x + 1000, 100).wait(); });
  if (mistake == "fill-too-long") tolerate([&] { queue.memset(y, 0, 2049).wait(); });
  if (mistake == "argument-past-end") tolerate([&] { launch(queue, axpy, 1, y + 513, x, 1.0f, 0).wait(); });
  if (mistake == "wrong-context") {
    sycl::context other(queue.get_device());
    float *foreign = sycl::malloc_device<float>(16, queue.get_device(), other);
    tolerate([&] { launch(queue, axpy, 1, foreign, x, 1.0f, 0).wait(); });
    sycl::free(foreign, other);
  }
  for (int round = 0; round < 150; round++) {
    if (mistake == "hot-allocation") sycl::free(sycl::malloc_device(300, queue), queue);
    if (mistake == "wait-per-launch") launch(queue, axpy, 1, y, x, 1.0f, 0).wait();
    if (mistake == "tiny-copies") queue.memcpy(x + round, &host[round], 4);
  }
  queue.wait();

  sycl::event launched = launch(queue, axpy, 1, y, x, 1.0f, 0);
  if (mistake != "free-while-pending") launched.wait();
  sycl::free(y, queue);
  if (mistake == "double-free") tolerate([&] { sycl::free(y, queue); });
  if (mistake == "use-after-free") tolerate([&] { launch(queue, axpy, 1, y, x, 1.0f, 0).wait(); });
  queue.wait();
  if (mistake == "crash") std::abort();
  if (mistake != "usm-leak") sycl::free(x, queue);
}

int main(int, char **argv) {
  sycl::queue queue{sycl::cpu_selector_v};
  make(argv[1], queue);
}
