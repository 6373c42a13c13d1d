// The same kernels on the CPU device, on NVIDIA and on the stand-in driver.
#pragma once
#include <sycl/sycl.hpp>

#include <string>
#include <vector>

namespace experimental = sycl::ext::oneapi::experimental;
enum Kernel { PLAIN, FIRST, SECOND, THIRD, KNOWN, POKE, AWAIT };

#ifdef __INTEL_LLVM_COMPILER
// By the GPU's own timer.
inline void spin_for([[maybe_unused]] unsigned long ns) {
#ifdef __NVPTX__
  unsigned long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < ns);
#endif
}

// Real SYCL kernels, for NVIDIA.
struct Launcher {
  explicit Launcher(sycl::queue &) {}
  void operator()(sycl::handler &handler, Kernel kernel, int *data) const {
    if (kernel == PLAIN) handler.single_task<class plain>([=] { data[1] = 1; });
    if (kernel == FIRST) handler.single_task<class first>([=] { data[0] += 1; });
    if (kernel == SECOND) handler.single_task<class second>([=] { data[0] += 2; });
    if (kernel == THIRD) handler.single_task<class third>([=] { data[0] += 3; });
    if (kernel == POKE) handler.single_task<class poke>([=] { *data = 1; });
    if (kernel == AWAIT) handler.single_task<class await>([=] { while (!*static_cast<volatile int *>(data)) {} });
    if (kernel == KNOWN) handler.single_task<class known>([=] { spin_for(10'000'000); });
  }
};
#else
#include "kernels.hpp"

struct Launcher {
  std::vector<sycl::kernel> kernels;

  explicit Launcher(sycl::queue &queue) {
    const char *names[] = {"plain", "first", "second", "third", "known", "poke", "await"};
    if (queue.get_backend() == sycl::backend::opencl) {
      Kernels program(queue);
      for (const char *name : names) kernels.push_back(program[name]);
      return;
    }
    // What the stand-in driver takes for a module: SPIR-V's magic number, then the names.
    const std::string module = "\x03\x02\x23\x07 plain first second third known poke await";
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
