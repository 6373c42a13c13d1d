// `<launches> <period> <us> <longer us>`: a loop of one kernel, of which one launch in each period takes longer. Every
// tenth round has a copy, and another kernel runs once, near the end. The lengths are exact on NVIDIA alone.
#include "launcher.hpp"

int main(int, char **argv) {
  const int launches = std::atoi(argv[1]), period = std::atoi(argv[2]), lengths[] = {std::atoi(argv[3]), std::atoi(argv[4])};
  sycl::queue queue{sycl::property::queue::in_order()};
  const Launcher launcher(queue);
  int *data = sycl::malloc_device<int>(64, queue);
#ifndef __INTEL_LLVM_COMPILER
  const sycl::kernel spin = Kernels(queue)["spin"];
#endif
  for (int round = 0; round < launches; round++) {
    const int us = lengths[round % period == 1];
#ifdef __INTEL_LLVM_COMPILER
    queue.single_task<class spin>([=] { spin_for(1000L * us); });
#else
    launch(queue, spin, 1, data, us);
#endif
    if (round % 10 == 0) queue.memcpy(data + 32, data, 64);
    if (round == launches - 7) queue.submit([&](sycl::handler &handler) { launcher(handler, FIRST, data); });
    if (round % 100 == 99) queue.wait();
  }
  queue.wait();
  sycl::free(data, queue);
}
