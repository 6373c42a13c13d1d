// Many launches of one kernel on one queue. It prints how many. The argument says how they go:
//   batch    500, and one wait
//   long     for 2.5 s, with a wait after every 50
//   killed   1,001 and one wait, then a second of sleep and SIGKILL
//   unawaited  the same with no wait
//   replays  5 replays of a graph, and an exit straight after the wait for the last
#include "launcher.hpp"

#include <csignal>
#include <cstdio>
#include <thread>

using namespace std::chrono;

int main(int, char **argv) {
  const std::string how = argv[1];
  sycl::queue queue{sycl::property::queue::in_order()};
  const Launcher launcher(queue);
  int *data = sycl::malloc_device<int>(2, queue), count = 0;
  auto launch = [&](int times) {
    for (count += times; times--;) queue.submit([&](sycl::handler &handler) { launcher(handler, PLAIN, data); });
  };
  if (how == "batch") {
    launch(500), queue.wait();
  } else if (how == "long") {
    for (const auto end = steady_clock::now() + 2500ms; steady_clock::now() < end;) launch(50), queue.wait();
  } else if (how == "replays") {
    experimental::command_graph graph(queue.get_context(), queue.get_device());
    graph.begin_recording(queue), launch(3), graph.end_recording();
    auto executable = graph.finalize();
    for (int replay = 0; replay < 5; replay++) queue.ext_oneapi_graph(executable).wait();
  } else {
    launch(1001);
    if (how == "killed") queue.wait();
    std::this_thread::sleep_for(1s);
    std::raise(SIGKILL);
  }
  std::printf("%d\n", count);
}
