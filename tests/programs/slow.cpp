// `<rule> wrong` makes the mistake that the rule is about, and `<rule> mended` does the same work without it. It prints
// the nanoseconds that the work took.
#include "launcher.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>

int main(int, char **argv) {
  const std::string rule = argv[1];
  const bool wrong = argv[2] == std::string("wrong");
  sycl::queue queue{sycl::property::queue::in_order()};
  constexpr size_t items = 1 << 22;
  float *data = sycl::malloc_device<float>(items, queue), *pinned = sycl::malloc_host<float>(items, queue);
  std::vector<float> host(items, 1);
#ifdef __INTEL_LLVM_COMPILER
  auto add = [&](size_t count, size_t group) {
    queue.parallel_for<class add_one>(sycl::nd_range<1>(count, group), [=](sycl::nd_item<1> it) { data[it.get_global_id(0)] += 1; });
  };
#else
  const sycl::kernel kernel = Kernels(queue)["add_one"];
  auto add = [&](size_t count, size_t group) {
    queue.submit([&](sycl::handler &handler) { handler.set_args(data), handler.parallel_for(sycl::nd_range<1>(count, group), kernel); });
  };
#endif
  queue.memcpy(data, host.data(), 4 * items), queue.memcpy(pinned, data, 4 * items), add(items, 256), queue.wait();

  const auto start = std::chrono::steady_clock::now();
  if (rule == "round-trip")
    for (int round = 0; round < 100; round++) {
      add(items, 256);
      if (wrong) queue.memcpy(host.data(), data, 4 * items).wait(), queue.memcpy(data, host.data(), 4 * items);
    }
  if (rule == "pageable-copy")
    for (int round = 0; round < 100; round++) queue.memcpy(data, wrong ? host.data() : pinned, 4 * items), add(items, 256);
  if (rule == "small-work-group")
    for (int round = 0; round < 30; round++) add(items, wrong ? 1 : 256);
  if (rule == "wait-per-launch")
    for (int round = 0; round < 30000; round++) add(256, 256), wrong ? queue.wait() : void();
  if (rule == "tiny-copies") {
    for (size_t at = 0; wrong && at < 50000; at++) queue.memcpy(data + at, &host[at], 4);
    if (!wrong) queue.memcpy(data, host.data(), 4 * 50000);
  }
  if (rule == "hot-allocation")
    for (size_t round = 0; wrong && round < 40000; round++) sycl::free(sycl::malloc_device(4096 + round, queue), queue);
#ifdef __INTEL_LLVM_COMPILER
  if (rule == "page-migration") {
    float *shared = sycl::malloc_shared<float>(items, queue);
    for (int round = 0; round < 30; round++) {
      std::fill_n(shared, items, round);
      if (!wrong) queue.prefetch(shared, 4 * items);
      queue.parallel_for<class gather>(items, [=](sycl::id<1> at) { data[at] += shared[at]; }).wait();
    }
    sycl::free(shared, queue);
  }
  if (rule == "first-touch") {
    constexpr size_t many = 32 * items;
    float *shared = sycl::malloc_shared<float>(many, queue);
    if (!wrong) queue.prefetch(shared, 4 * many);
    for (int round = 0; round < 3; round++) queue.parallel_for<class stamp>(many, [=](sycl::id<1> at) { shared[at] = round; }).wait();
    // The host takes the pages back, and no kernel waits for them again.
    if (std::count(shared, shared + many / 4, 2.0f) != many / 4) return 1;
    sycl::free(shared, queue);
  }
#endif
  if (rule == "filled-gap") {
    for (int round = 0; round < 5000; round++) sycl::free(sycl::malloc_device(1 << 20, queue), queue);
    add(256, 256);
  }
  if (rule == "long-kernels")
    for (int round = 0; round < 100; round++) add(items, 256), queue.wait();
  if (rule == "two-queues") {
    sycl::queue other(queue.get_context(), queue.get_device());
    int *flag = sycl::malloc_host<int>(1, queue);
    *flag = 0;
    const Launcher launcher(other);
    other.submit([&](sycl::handler &handler) { launcher(handler, AWAIT, flag); });
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    for (int round = 0; round < 50; round++) add(items, 256), queue.wait();
    *flag = 1;
    other.wait(), sycl::free(flag, queue);
  }
  queue.wait();
  std::printf("%ld\n", (std::chrono::steady_clock::now() - start).count());
  sycl::free(data, queue), sycl::free(pinned, queue);
}
