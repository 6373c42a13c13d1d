// A SYCL program that answers each line `<threads> <launches>` with two numbers: the nanoseconds in which each thread
// launched so many tiny kernels on a queue of its own and waited for them, and the CPU time of the whole process. With an
// argument, it asks for events and reads their times itself.
#include "../../tests/programs/launcher.hpp"

#include <atomic>
#include <chrono>
#include <ctime>
#include <iostream>
#include <thread>

using namespace std::chrono;
namespace property = sycl::property::queue;

static long cpu_ns() {
  timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

int main(int argc, char **) {
  const bool reads_events = argc > 1;
  sycl::queue first;
  std::vector<sycl::queue> queues;
  std::atomic<unsigned long> device_ns{0};
  for (long count, launches; std::cin >> count >> launches;) {
    const auto flags = reads_events ? sycl::property_list{property::in_order(), property::enable_profiling()} : sycl::property_list{property::in_order()};
    while (long(queues.size()) < count) queues.emplace_back(first.get_context(), first.get_device(), flags);
    std::vector<Launcher> launchers(queues.begin(), queues.begin() + count);
    int *data = sycl::malloc_device<int>(64 * count, first);
    const auto work = [&](long thread) {
      std::vector<sycl::event> events;
      for (long launch = 1; launch <= launches; launch++) {
        auto event = queues[thread].submit([&](sycl::handler &handler) { launchers[thread](handler, PLAIN, data + 64 * thread); });
        if (reads_events) events.push_back(event);
        if (launch % 500 && launch < launches) continue;
        queues[thread].wait();
        using namespace sycl::info::event_profiling;
        for (auto &it : events) device_ns += it.get_profiling_info<command_end>() - it.get_profiling_info<command_start>();
        events.clear();
      }
    };
    const long cpu = cpu_ns();
    const auto start = steady_clock::now();
    std::vector<std::thread> threads;
    for (long thread = 1; thread < count; thread++) threads.emplace_back(work, thread);
    work(0);
    for (auto &thread : threads) thread.join();
    const nanoseconds took = steady_clock::now() - start;
    // What a tracer has put off counts too.
    std::this_thread::sleep_for(120ms);
    std::cout << took.count() << ' ' << cpu_ns() - cpu << std::endl;
    sycl::free(data, first);
  }
}
