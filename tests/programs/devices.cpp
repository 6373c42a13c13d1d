// The same work on any back end: a copy in, a fill, launches from two threads, a graph of three kernels replayed five
// times, a kernel of known length, and a copy out. With the argument `plain`, there is no graph.
#include "launcher.hpp"

#include <cstdio>
#include <cstring>
#include <thread>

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
