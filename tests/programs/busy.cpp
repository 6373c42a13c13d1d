// Spends the host's time in known ways, between calls to a device.
#include <sycl/sycl.hpp>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace {
[[gnu::noinline]] long nanoseconds(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}
}  // namespace

// By the thread's own clock, so that a busy machine does not change how long each function runs.
#define SPIN(ms)                                                                                            \
  for (long end = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + ms * 1'000'000L; nanoseconds(CLOCK_THREAD_CPUTIME_ID) < end;) \
    for (volatile int turn = 0; turn < 50'000; turn = turn + 1)

void assemble(int ms) { SPIN(ms); }  // ASSEMBLE
void relax(int ms) { SPIN(ms); }
void rest(int ms) { std::this_thread::sleep_for(std::chrono::milliseconds(ms)); }  // REST

void take_again(std::mutex &held) { held.lock(); }  // LOCK

int main(int, char **arguments) {
  std::string mode = arguments[1];
  sycl::queue queue;
  int *data = sycl::malloc_device<int>(1 << 20, queue);
  auto work = [&] { queue.memset(data, 0, 4 << 20).wait(); };
  work();
  if (mode == "split") {
    for (int step = 0; step < 10; ++step) assemble(60), work(), relax(30), work(), rest(40), work();
  } else if (mode == "worker") {
    std::thread(assemble, 500).join();
  } else if (mode == "crowd") {
    std::vector<std::thread> threads;
    for (int thread = 0; thread < 6; ++thread) threads.emplace_back(assemble, 100);
    for (auto &thread : threads) thread.join();
  } else if (mode == "long") {
    for (int step = 0; step < 40'000; ++step) std::this_thread::sleep_for(std::chrono::microseconds(1));
  } else if (mode == "stuck") {
    std::mutex held;
    held.lock();
    std::thread spinner(assemble, 60'000);
    std::puts("stuck"), std::fflush(stdout);
    take_again(held);
  }
  sycl::free(data, queue);
}
