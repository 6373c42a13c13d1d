// Prints the nanoseconds of a range, and those of the floor: two reads of the cycle counter and a store of 64 bytes.
#include "../../include/urscope.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <vector>
#include <x86intrin.h>

constexpr int ROUNDS = 21, COUNT = 200'000;

// By the thread's own clock, which counts the kernel's work on new extents too.
template <class Work> double timed(Work work) {
  timespec start, end;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  for (uint64_t at = 0; at < COUNT; ++at) work(at);
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
  return ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / COUNT;
}

int main() {
  static std::array<uint64_t, 8> warm[64];
  std::vector<double> ranges, floors;
  for (int round = 0; round < ROUNDS; ++round) {
    ranges.push_back(timed([](uint64_t) { urscope::Range range("heat::stencil"); }));
    floors.push_back(timed([](uint64_t at) {
      warm[at % 64] = {__rdtsc(), __rdtsc(), at};
      asm volatile("" : : "r"(warm) : "memory");
    }));
  }
  for (auto *times : {&ranges, &floors}) std::sort(times->begin(), times->end());
  std::printf("%f %f\n", ranges[ROUNDS / 2], floors[ROUNDS / 2]);
}
