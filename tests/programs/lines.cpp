// A SYCL program whose submissions depend on one another. The tests find its lines by their comments.
#include "kernels.hpp"

#include <vector>

int main() {
  sycl::queue queue{sycl::cpu_selector_v};
  Kernels kernels(queue);
  sycl::kernel first = kernels["first"], second = kernels["second"];
  std::vector<int> host(64, 0);
  int *data = sycl::malloc_device<int>(64, queue); // malloc
  for (int round = 1; round <= 2; round++) {
    queue.memset(data, 0, 100 * round).wait();          // memset
    queue.memcpy(data, host.data(), 40 * round).wait(); // memcpy
  }
  {
    sycl::buffer<int> buffer(host.data(), sycl::range<1>(64));
    auto with = [&](const sycl::kernel &kernel) {
      return [&](sycl::handler &handler) {
        handler.set_args(sycl::accessor(buffer, handler));
        handler.parallel_for(sycl::range<1>(1), kernel);
      };
    };
    for (int round = 0; round < 2; round++) {
      queue.submit(with(first));  // first
      queue.submit(with(second)); // second
    }
    queue.wait(); // wait
  }
  sycl::free(data, queue);
  return host[0] != 6;
}
