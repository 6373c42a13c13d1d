// Uses all of urscope.h. It prints what it collects, one event to a line.
#include "kernels.hpp"

#include "../../include/urscope.h"

#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

// Nothing happens near this time, so a small error between clocks moves no event across it.
static uint64_t quiet_time() {
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const auto now = std::chrono::system_clock::now();
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  return now.time_since_epoch() / std::chrono::nanoseconds(1);
}

int main() {
  // Whatever is made here must be known by name later.
  const int was_paused = urscope_set_paused(1);
  sycl::queue queue{sycl::cpu_selector_v};
  Kernels kernels(queue);
  const sycl::kernel first = kernels["first"], second = kernels["second"];
  int *data = sycl::malloc_shared<int>(4, queue);
  launch(queue, second, 1, data).wait();
  urscope_resume();

  const uint64_t start = quiet_time();
  for (uint64_t step = 1; step <= 3; step++) {
    urscope::Range range("step");
    urscope_correlation_push(100 + step);
    launch(queue, first, 1, data).wait();
    urscope_correlation_pop();
    urscope::Range inner("say \"done\"\n");
    queue.memset(data, 0, 16).wait();
  }
  urscope_mark("middle");
  const uint64_t end = quiet_time();
  urscope_range_pop();

  std::vector<std::thread> threads;
  while (threads.size() < 8)
    threads.emplace_back([&] {
      for (int round = 0; round < 100; round++) {
        urscope::Range range("worker");
        sycl::get_pointer_type(data, queue.get_context());
        // A visitor may call UR.
        auto visit = [](const urscope_event *, void *it) { return sycl::get_pointer_type(it, *static_cast<sycl::context *>(it)), 1; };
        if (sycl::context context = queue.get_context(); round == 50) urscope_collect(0, 0, visit, &context);
      }
    });
  for (auto &thread : threads) thread.join();

  std::printf("%d %d %llu %llu\n", urscope_is_tracing(), was_paused, (unsigned long long)start, (unsigned long long)end);
  auto print = [](const urscope_event *it, void *) {
    std::printf("%u %.*s %llu %llu %llu %llu %llu\n", it->kind, (int)std::strcspn(it->name, " "), it->name,
                (unsigned long long)it->start_ns, (unsigned long long)it->end_ns, (unsigned long long)it->call,
                (unsigned long long)it->correlation, (unsigned long long)it->bytes);
    return it->size != sizeof *it ? 1 : 0;
  };
  std::printf("%lld\n", (long long)urscope_collect(start, end, print, nullptr));
  sycl::free(data, queue);
}
