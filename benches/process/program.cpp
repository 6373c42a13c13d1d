// A SYCL program that answers each line `<threads> <calls>` with the nanoseconds that each thread's calls took, and its
// resident KiB while those threads are alive. Without a device it ends at once.
#include <sycl/sycl.hpp>

#include <chrono>
#include <fstream>
#include <iostream>
#include <pthread.h>
#include <thread>

int main() {
  const auto devices = sycl::device::get_devices();
  if (devices.empty()) return 0;
  const sycl::context context(devices[0]);
  for (long count, calls; std::cin >> count >> calls;) {
    pthread_barrier_t done;
    pthread_barrier_init(&done, nullptr, count + 1);
    std::chrono::nanoseconds took;
    std::vector<std::thread> threads;
    for (long thread = 0; thread < count; thread++)
      threads.emplace_back([&, thread] {
        const auto start = std::chrono::steady_clock::now();
        // One urContextGetInfo, which is the cheapest call that SYCL passes on.
        for (long call = 0; call < calls; call++) context.get_info<sycl::info::context::reference_count>();
        if (thread == 0) took = std::chrono::steady_clock::now() - start;
        pthread_barrier_wait(&done), pthread_barrier_wait(&done);
      });
    pthread_barrier_wait(&done);
    long pages;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    std::cout << took.count() << ' ' << 4 * pages << std::endl;
    pthread_barrier_wait(&done);
    for (auto &thread : threads) thread.join();
  }
}
