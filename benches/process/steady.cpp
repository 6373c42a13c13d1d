// Takes turns between work on the host and a kernel. The two arguments are how much there is of each, in percent.
#include "../../tests/programs/kernels.hpp"

int main(int, char **argv) {
  sycl::queue queue{sycl::property::queue::in_order()};
  const sycl::kernel spin = Kernels(queue)["spin"];
  int *data = sycl::malloc_device<int>(64, queue);
  for (int round = 0; round < 10; round++) {
    volatile double sum = 1;
    for (int step = 100'000 * std::atoi(argv[1]); step--;) sum = sum * 0.5 + 1;
    launch(queue, spin, 1, data, 100 * std::atoi(argv[2])).wait();
  }
  sycl::free(data, queue);
}
