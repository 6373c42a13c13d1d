// A kernel that asks for too much local memory, and one that is given memory that has been freed.
#include <sycl/sycl.hpp>

#include <cstdio>

int main() {
  sycl::queue queue{sycl::property::queue::in_order{}};
  int *data = sycl::malloc_device<int>(16, queue);
  try {
    queue.submit([&](sycl::handler &handler) {
      sycl::local_accessor<int> tile(1 << 20, handler);
      handler.parallel_for<class greedy>(sycl::nd_range<1>(1, 1), [=](sycl::nd_item<1>) { *data = tile[*data]; });
    });
  } catch (const sycl::exception &error) {
    std::puts(error.what());
  }
  sycl::free(data, queue);
  queue.single_task<class late>([=] { *data = 1; }).wait();
}
