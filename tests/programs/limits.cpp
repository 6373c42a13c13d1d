// Kernels that memory, arithmetic and a lack of work hold back, and then one that waits for pages of shared USM.
#include <sycl/sycl.hpp>

#include <cstdio>

template <class T> T churn(T seed) {
  T a = seed, b = a + 1, c = a + 2, d = a + 3;
  for (int step = 0; step < 2000; step++) a = a * T(0.5) + 1, b = b * T(0.5) + 1, c = c * T(0.5) + 1, d = d * T(0.5) + 1;
  return a + b + c + d;
}

int main() {
  constexpr size_t items = 1 << 26, paged = 1 << 20;
  sycl::queue queue{sycl::property::queue::in_order()};
  float *from = sycl::malloc_device<float>(items, queue), *to = sycl::malloc_device<float>(items, queue);
  float *shared = sycl::malloc_shared<float>(paged, queue);
  int *count = sycl::malloc_device<int>(1, queue), counted = 0;
  queue.memset(from, 0, 4 * items), queue.memset(count, 0, 4);
  for (int round = 0; round < 3; round++) {
    queue.parallel_for<class stream>(items / 4, [=](sycl::id<1> at) { ((sycl::float4 *)to)[at] = ((sycl::float4 *)from)[at] + 1; });
    queue.parallel_for<class singles>(1 << 20, [=](sycl::id<1> at) { to[at] = churn<float>(from[at]); });
    queue.parallel_for<class doubles>(1 << 20, [=](sycl::id<1> at) { to[at] = churn<double>(from[at]); });
    queue.single_task<class alone>([=] { *count += churn<float>(from[0]) > 0; });
    std::fill_n(shared, paged, round);
    queue.parallel_for<class gather>(paged, [=](sycl::id<1> at) { to[at] = shared[at]; }).wait();
  }
  queue.copy(count, &counted, 1).wait();
  std::printf("%d\n", counted);
  for (void *memory : {(void *)from, (void *)to, (void *)shared, (void *)count}) sycl::free(memory, queue);
}
