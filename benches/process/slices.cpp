// `slices QUEUES LAUNCHES`: in-order queues take turns, and each launch writes another slice of one allocation.
#include <sycl/sycl.hpp>

int main(int, char **argv) {
  const long count = std::atol(argv[1]), launches = std::atol(argv[2]), slices = 1 << 16;
  sycl::queue first;
  std::vector<sycl::queue> queues;
  while (long(queues.size()) < count) queues.emplace_back(first.get_context(), first.get_device(), sycl::property::queue::in_order());
  float *in = sycl::malloc_device<float>(16, first), *out = sycl::malloc_device<float>(16 * slices, first);
  first.fill(in, 1.f, 16).wait();
  for (long launch = 1; launch <= launches; launch++) {
    float *to = out + launch % slices * 16;
    queues[launch % count].parallel_for<class slice>(sycl::range(16), [=](sycl::id<1> i) { to[i] = in[i]; });
    if (launch % 1024 == 0 || launch == launches) for (auto &queue : queues) queue.wait();
  }
  sycl::free(in, first), sycl::free(out, first);
}
