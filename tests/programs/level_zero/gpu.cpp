// `gpu CASE`: a SYCL program for any release, which takes the kernels of kernels.cl from kernels.spv in the working folder.
// It reads no result, so it also runs on a driver that executes nothing.
#include <sycl/sycl.hpp>

#include <fstream>
#include <map>

using namespace sycl;
namespace experimental = ext::oneapi::experimental;
constexpr size_t N = 1024, BYTES = N * sizeof(int), MIB = 1 << 20, GIB = 1 << 30;

static auto read_source(const context &context) {
  std::vector<std::byte> module;
  std::ifstream file("kernels.spv", std::ios::binary);
  for (char byte; file.get(byte);) module.push_back(std::byte(byte));
  return experimental::create_kernel_bundle_from_source(context, experimental::source_language::spirv, module);
}

template <class... Args> static event launch(queue &q, const kernel &kernel, Args... args) {
  return q.submit([&](handler &h) { h.set_args(args...), h.parallel_for(range(N), kernel); });
}

template <class Work> static void tolerate(Work work) {
  try {
    work();
  } catch (const exception &) {
  }
}

int main(int, char **argv) {
  const std::string wanted = argv[1];
  queue q{property::queue::in_order()};
  auto source = read_source(q.get_context());
  auto bundle = experimental::build(source);
  const kernel stamp = bundle.ext_oneapi_get_kernel("stamp"), twice = bundle.ext_oneapi_get_kernel("twice");
  int *device = malloc_device<int>(N, q); // line of device
  int *shared = malloc_shared<int>(N, q), *pinned = malloc_host<int>(N, q);
  std::vector<int> host(2 * N);
  const auto fill_up = [&] {
    for (int round = 0; round < 3; round++) malloc_device(2 * GIB, q); // line of fields
    malloc_device(3 * GIB / 2, q); // line of halo
  };
  const auto repeat = [](auto work) {
    for (int round = 0; round < 150; round++) work();
  };
  const std::map<std::string, std::function<void()>> cases = {
      {"tour", [&] {
         q.memcpy(device, host.data(), BYTES), q.memset(shared, 0, BYTES), q.prefetch(shared, BYTES);
         launch(q, twice, shared, device), launch(q, twice, pinned, shared), q.memcpy(host.data(), device, BYTES).wait();
         buffer<int> whole(host.data(), range(N));
         q.submit([&](handler &h) { h.set_args(accessor(whole, h)), h.parallel_for(range(N), stamp); });
       }},
      {"graph", [&] {
         experimental::command_graph graph(q.get_context(), q.get_device());
         graph.begin_recording(q), launch(q, stamp, device), launch(q, twice, shared, device), graph.end_recording();
         auto executable = graph.finalize();
         for (int replay = 0; replay < 3; replay++) q.ext_oneapi_graph(executable);
         q.wait();
       }},

      {"usm-leak", [&] { malloc_device(100, q); }},
      {"double-free", [&] { tolerate([&, own = malloc_device(100, q)] { free(own, q), free(own, q); }); }},
      {"invalid-free", [&] { tolerate([&] { free(device + 4, q); }); }},
      {"use-after-free", [&] {
         int *own = malloc_device<int>(N, q);
         free(own, q), launch(q, stamp, own);
       }},
      {"out-of-bounds", [&] { q.memcpy(device + 1, host.data(), BYTES); }},
      {"kernel-out-of-bounds", [&] { launch(q, stamp, device + 1); }},
      {"bad-pointer", [&] { launch(q, stamp, device - GIB); }},
      {"free-while-pending", [&] {
         int *own = malloc_device<int>(N, q);
         launch(q, stamp, own), free(own, q);
       }},
      {"host-race", [&] { launch(q, stamp, pinned), *static_cast<volatile int *>(pinned) = 2; }},
      {"hot-allocation", [&] { repeat([&] { free(malloc_device(300, q), q); }); }},
      {"wait-per-launch", [&] { repeat([&] { launch(q, stamp, device).wait(); }); }},
      {"tiny-copies", [&] { repeat([&] { q.memcpy(device, host.data(), 4); }); }},
      {"repeated-build", [&] { for (int round = 0; round < 4; round++) experimental::build(source); }},

      {"profiling", [&] {
         queue timed(q.get_context(), q.get_device(), property::queue::enable_profiling());
         launch(q, stamp, device), launch(timed, stamp, shared).wait();
       }},
      {"too-large", [&] { malloc_device(q.get_device().get_info<info::device::max_mem_alloc_size>() + MIB, q); }},
      {"full", [&] {
         fill_up();
         for (int attempt = 0; attempt < 2; attempt++) malloc_device(GIB, q); // line of scratch
       }},
      {"fault-when-full", [&] { fill_up(), launch(q, stamp, static_cast<int *>(nullptr)); }},
      {"fault-in-freed", [&] {
         char *own = malloc_device<char>(64 * MIB, q); // line of own
         free(own, q); // line of free
         launch(q, stamp, own + MIB);
       }},
      {"fault-past-end", [&] { launch(q, stamp, malloc_device<char>(64 * MIB, q) + 64 * MIB + 8192); }},
  };
  try {
    cases.at(wanted)();
    q.wait();
  } catch (const exception &error) {
    std::puts(error.what());
    std::fflush(stdout);
    std::_Exit(3);
  }
  free(device, q), free(shared, q), free(pinned, q);
}
