// Takes turns between work on the host and a kernel. The two arguments are how much there is of each, in percent.
#include "../../tests/programs/kernels.hpp"

#include <chrono>
#include <thread>

int main(int, char **argv) {
  sycl::queue queue{sycl::property::queue::in_order()};
  const auto start = std::chrono::steady_clock::now();
  const sycl::kernel spin = Kernels(queue)["spin"];
  int *data = sycl::malloc_device<int>(64, queue);
  // Building the kernel is host code too, and it grows with the rest.
  const auto before = std::chrono::steady_clock::now() - start;
  std::this_thread::sleep_for(before * (std::atoi(argv[1]) - 100) / 100);
  for (int round = 0; round < 10; round++) {
    volatile double sum = 1;
    for (int step = 100'000 * std::atoi(argv[1]); step--;) sum = sum * 0.5 + 1;
    launch(queue, spin, 1, data, 100 * std::atoi(argv[2])).wait();
  }
  sycl::free(data, queue);
}
