// Lets go of a context or of queues while work is under way. The argument picks which.
#include "direct.hpp"

#include <dlfcn.h>
#include <fstream>
#include <string>
#include <unistd.h>

// In KiB.
static long private_memory() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;)
    if (word == "RssAnon:" && status >> word) return std::stol(word);
  std::abort();
}

int main(int, char **argv) {
  const std::string what = argv[1];
  constexpr size_t SIZE = 64 << 20;
  Device device;
  ur_context_handle_t context;
  MUST(urContextCreate(1, &device.handle, nullptr, &context));
  void *memory;
  MUST(urUSMHostAlloc(context, nullptr, nullptr, SIZE, &memory));
  auto new_queue = [&] {
    ur_queue_handle_t queue;
    MUST(urQueueCreate(context, device.handle, nullptr, &queue));
    return queue;
  };
  auto fill = [&](ur_queue_handle_t queue, char value, size_t size) {
    MUST(urEnqueueUSMFill(queue, memory, 1, &value, size, 0, nullptr, nullptr));
  };

  if (what == "queues") {
    // Prints how much it grew over the last 10,000.
    long before = 0;
    for (int round = -1000; round < 10000; round++) {
      if (round == 0) before = private_memory();
      ur_queue_handle_t queue = new_queue();
      fill(queue, 1, 64);
      if (round % 2) MUST(urQueueFinish(queue));
      MUST(urQueueRelease(queue));
    }
    std::printf("%ld\n", private_memory() - before);
    return 0;
  }
  ur_queue_handle_t queue = new_queue();
  for (char value = 1; value <= 10; value++) fill(queue, value, SIZE);
  if (what == "context") {
    MUST(urContextRetain(context));
    MUST(urContextRelease(context));
    MUST(urQueueFinish(queue));
  }
  if (what == "capture") {
    // A capture through CUDA itself, in the mode in which other threads can spoil it.
    auto cuda = [](const char *name, auto... arguments) {
      return reinterpret_cast<ur_result_t (*)(decltype(arguments)...)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name))(arguments...);
    };
    void *stream, *graph;
    MUST(cuda("cuStreamCreate", &stream, 1));
    MUST(cuda("cuStreamBeginCapture_v2", stream, 0));
    usleep(500'000);
    MUST(cuda("cuStreamEndCapture", stream, &graph));
  }
  MUST(urQueueRelease(queue));
  // With CUDA and HIP, the last release has waited.
  std::printf("%d\n", static_cast<volatile char *>(memory)[SIZE - 1]);
}
