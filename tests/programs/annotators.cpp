// Annotates itself for other tools. No registry has Kokkos, so this loads a tool as Kokkos does, and calls it likewise.
#include "kernels.hpp"

#include <cstdio>
#include <dlfcn.h>
#include <thread>

extern "C" {
int roctxRangePushA(const char *);
int roctxRangePop();
uint64_t roctxRangeStartA(const char *);
void roctxRangeStop(uint64_t);
void roctxMarkA(const char *);
}

namespace Kokkos::Tools {
bool profileLibraryLoaded() { return std::getenv("HAS_CALLBACKS"); }
}  // namespace Kokkos::Tools

struct Space {
  char name[64];
};

void *tool;

template <class... Arguments> void tell(const char *callback, Arguments... arguments) {
  if (void *function = tool ? dlsym(tool, callback) : nullptr) reinterpret_cast<void (*)(Arguments...)>(function)(arguments...);
}

int main() {
  if (const char *path = std::getenv("KOKKOS_TOOLS_LIBS")) {
    tool = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    if (!tool) std::printf("Unable to load KokkosP library: %s\n", path);
  }
  bool settings[256] = {tool != nullptr};
  tell("kokkosp_request_tool_settings", 1u, settings);
  std::printf("fences %d\n", settings[0]);

  sycl::queue queue{sycl::cpu_selector_v};
  const sycl::kernel kernel = Kernels(queue)["first"];
  int *data = sycl::malloc_shared<int>(4, queue);
  tell("kokkosp_allocate_data", Space{"SYCLSharedUSM"}, "u_old", data, uint64_t{16});
  const auto parallel_for = [&](const char *label) {
    uint64_t id = 0;
    tell("kokkosp_begin_parallel_for", label, 0u, &id);
    sycl::event event = launch(queue, kernel, 1, data);
    tell("kokkosp_end_parallel_for", id);
    event.wait();
  };
  tell("kokkosp_push_profile_region", "solve");
  for (const char *label : {"heat::stencil", "heat::stencil", "heat::norm", "Z4mainEUliE_"}) parallel_for(label);
  // These two do not nest.
  std::printf("depth %d\n", roctxRangePushA("halo"));
  tell("kokkosp_pop_profile_region");
  roctxMarkA("sent");
  roctxRangePop();

  uint32_t section = 0;
  tell("kokkosp_create_profile_section", "output", &section);
  tell("kokkosp_start_profile_section", section);
  tell("kokkosp_stop_profile_section", section);

  const uint64_t backward = roctxRangeStartA("backward");
  std::thread([&] {
    parallel_for("gradient");
    roctxRangeStop(backward);
  }).join();

  // More than an extent holds, inside one that has begun in an earlier extent.
  roctxRangePushA("many");
  for (int step = 0; step < 3000; ++step) roctxRangePushA("step"), roctxRangePop();
  roctxRangePop();
  roctxRangePushA("never ended");
  // It is never freed.
}
