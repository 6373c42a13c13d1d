// The same work on any back end: a copy in, a fill, launches from two threads, a graph of three kernels replayed five
// times, a kernel of known length, and a copy out. With the argument `plain`, there is no graph.
#include <sycl/sycl.hpp>

#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

namespace experimental = sycl::ext::oneapi::experimental;
enum Kernel { PLAIN, FIRST, SECOND, THIRD, KNOWN };

#ifdef __INTEL_LLVM_COMPILER
// Real SYCL kernels, for NVIDIA.
struct Launcher {
  explicit Launcher(sycl::queue &) {}
  void operator()(sycl::handler &handler, Kernel kernel, int *data) const {
    if (kernel == PLAIN) handler.single_task<class plain>([=] { data[1] = 1; });
    if (kernel == FIRST) handler.single_task<class first>([=] { data[0] += 1; });
    if (kernel == SECOND) handler.single_task<class second>([=] { data[0] += 2; });
    if (kernel == THIRD) handler.single_task<class third>([=] { data[0] += 3; });
    if (kernel == KNOWN)
      handler.single_task<class known>([=] {
#ifdef __NVPTX__
        // 10 ms by the GPU's own nanosecond timer.
        unsigned long start, now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
        do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
        while (now - start < 10'000'000);
#endif
      });
  }
};
#else
#include "kernels.hpp"

struct Launcher {
  std::vector<sycl::kernel> kernels;

  explicit Launcher(sycl::queue &queue) {
    const char *names[] = {"plain", "first", "second", "third", "known"};
    if (queue.get_backend() == sycl::backend::opencl) {
      Kernels program(queue);
      for (const char *name : names) kernels.push_back(program[name]);
      return;
    }
    // What the stand-in driver takes for a module: SPIR-V's magic number, then the names.
    const std::string module = "\x03\x02\x23\x07 plain first second third known";
    const auto *bytes = reinterpret_cast<const std::byte *>(module.data());
    auto source = experimental::create_kernel_bundle_from_source(
        queue.get_context(), experimental::source_language::spirv, std::vector<std::byte>(bytes, bytes + module.size()));
    auto bundle = experimental::build(source);
    for (const char *name : names) kernels.push_back(bundle.ext_oneapi_get_kernel(name));
  }

  void operator()(sycl::handler &handler, Kernel kernel, int *data) const {
    handler.set_args(data);
    handler.parallel_for(sycl::range<1>(1), kernels[kernel]);
  }
};
#endif

int main(int argc, char **argv) {
  sycl::queue queue{sycl::property::queue::in_order{}};
  const Launcher launcher(queue);
  std::vector<int> host(1 << 16, 0);
  int *data = sycl::malloc_device<int>(host.size(), queue);
  auto launch = [&](sycl::queue &on, Kernel kernel) { on.submit([&](sycl::handler &handler) { launcher(handler, kernel, data); }); };
  queue.memcpy(data, host.data(), host.size() * sizeof(int));
  queue.memset(data + 1024, 1, 4096).wait();

  auto ten_launches = [&] {
    sycl::queue own(queue.get_context(), queue.get_device(), sycl::property::queue::in_order{});
    for (int round = 0; round < 10; round++) launch(own, PLAIN);
    own.wait();
  };
  std::thread other(ten_launches);
  ten_launches();
  other.join();

  if (argc < 2 || std::strcmp(argv[1], "plain")) {
    experimental::command_graph graph(queue.get_context(), queue.get_device());
    graph.begin_recording(queue);
    for (Kernel kernel : {FIRST, SECOND, THIRD}) launch(queue, kernel);
    graph.end_recording();
    auto executable = graph.finalize();
    for (int replay = 0; replay < 5; replay++) queue.ext_oneapi_graph(executable);
    queue.wait();
  }

  launch(queue, KNOWN);
  queue.memcpy(host.data(), data, 8192).wait();
  std::printf("%d %d\n", host[0], host[1024]);
  sycl::free(data, queue);
}
