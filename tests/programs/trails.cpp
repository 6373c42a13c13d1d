// Makes a buffer at the end of each of 63 ways through two functions, again and again. The buffer's size names the way.
#include "direct.hpp"

#include <alloca.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

ur_context_handle_t context;
void plain(unsigned turns, size_t way), growing(unsigned turns, size_t way);

// Each bit of `turns` below its highest chooses a function.
#define GO_ON                                                                                                          \
  if (ur_mem_handle_t buffer; turns > 1) (turns % 2 ? growing : plain)(turns / 2, way);                                \
  else if (!urMemBufferCreate(context, UR_MEM_FLAG_READ_WRITE, way, nullptr, &buffer)) urMemRelease(buffer);           \
  asm volatile("" ::: "memory")

[[gnu::noipa]] void plain(unsigned turns, size_t way) { GO_ON; }

// Its frame is counted from rbp, and its size changes from round to round.
thread_local size_t room = 16;
[[gnu::noipa]] void growing(unsigned turns, size_t way) {
  asm volatile("" ::"r"(alloca(room)));
  GO_ON;
}

[[gnu::noipa]] void rounds() {
  for (unsigned step = 0; step < 63 * 4; step++) {
    room = step < 63 * 2 ? 16 : 4096;
    plain(step * 5 % 63 + 1, step * 5 % 63 + 1);
  }
}

int main() {
  Device device;
  MUST(urContextCreate(1, &device.handle, nullptr, &context));
  std::thread threads[] = {std::thread(rounds), std::thread(rounds)};
  rounds();
  for (auto &thread : threads) thread.join();
  if (fork() == 0) rounds(), _exit(0);
  wait(nullptr);
}
