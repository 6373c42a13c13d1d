// Three launches, of which the second never ends, or faults. The program waits for none before the last.
#include "kernels.hpp"

#include <csignal>
#include <cstdio>
#include <string>
#include <thread>

int main(int, char **argv) {
  const std::string how = argv[1];
  sycl::queue queue{sycl::cpu_selector_v, sycl::property::queue::in_order()};
  Kernels kernels(queue);
  const sycl::kernel first = kernels["first"], third = kernels["third"], guilty = kernels[how == "fault" ? "poke" : "await"];
  int *data = sycl::malloc_shared<int>(2, queue);
  data[0] = data[1] = 0;
  launch(queue, kernels["plain"], 1, sycl::malloc_shared<int>(2, queue)).wait();
  launch(queue, first, 1, data);
  // From then on, the first has surely ended, and for long enough to have been recorded.
  std::thread([&] {
    while (!*static_cast<volatile int *>(data)) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::seconds(1));
    if (how == "killed") std::raise(SIGKILL);
    std::puts("stuck");
    std::fflush(stdout);
  }).detach();
  launch(queue, guilty, 1, how == "fault" ? reinterpret_cast<int *>(16) : data + 1);
  launch(queue, third, 1, data);
  queue.wait();
}
