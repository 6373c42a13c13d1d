// Three launches, of which the second never ends, or faults. The program waits for none before the last.
// The argument is `killed`, `hung` or `fault`. With `released`, the program does more and then lets the second end.
#include "launcher.hpp"

#include "../../include/urscope.h"

#include <csignal>
#include <cstdio>
#include <thread>

int main(int, char **argv) {
  const std::string how = argv[1];
  sycl::queue queue{sycl::property::queue::in_order()};
  const Launcher launcher(queue);
  auto launch = [&](Kernel kernel, int *data) { return queue.submit([&](sycl::handler &handler) { launcher(handler, kernel, data); }); };
  int *data = sycl::malloc_host<int>(2, queue);
  data[0] = data[1] = 0;
  launch(PLAIN, sycl::malloc_host<int>(2, queue)).wait();
  launch(FIRST, data);
  if (how == "released") {
    launch(AWAIT, data + 1), launch(THIRD, data);
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    for (int more = 0; more < 10; more++) launch(THIRD, data);
    *static_cast<volatile int *>(data + 1) = 1;
    return queue.wait(), 0;
  }
  std::thread([&] {
    // After this, the first has surely ended, and for long enough to have been recorded.
    while (!*static_cast<volatile int *>(data)) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::seconds(1));
    if (how == "killed") std::raise(SIGKILL);
    auto print = [](const urscope_event *it, void *) { return it->kind == URSCOPE_KERNEL && std::printf("%s ", it->name) < 0 ? 1 : 0; };
    urscope_collect(0, 0, print, nullptr);
    std::puts("have ended");
    std::fflush(stdout);
  }).detach();
  how == "fault" ? launch(POKE, reinterpret_cast<int *>(16)) : launch(AWAIT, data + 1);
  launch(THIRD, data);
  queue.wait();
}
