// Calls UR where a tracer least expects it. The argument picks where. It prints how many calls it made there.
//   return  in a signal handler, while the thread makes the same call
//   launch  in a signal handler, while the thread launches work
//   exit    in cleanup, after a signal handler has called exit()
//   _Fork   in children that have run no fork handlers
#include "direct.hpp"

#include <atomic>
#include <csignal>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

static ur_device_handle_t handle;
static std::atomic<long> calls, ticks;
static bool exits;

// No adapter takes a lock for this. One that did would deadlock here with no tracer, as 2025.0's urDeviceRetain does.
static void ask() {
  ur_native_handle_t native;
  urDeviceGetNativeHandle(handle, &native), calls++;
}

int main(int, char **argv) {
  const std::string where = argv[1];
  // The runtime's threads inherit this, so that only the main thread is interrupted.
  sigset_t alarms;
  sigemptyset(&alarms), sigaddset(&alarms, SIGALRM), pthread_sigmask(SIG_BLOCK, &alarms, nullptr);
  Device device;
  handle = device.handle, exits = where == "exit";
  ur_context_handle_t context;
  ur_queue_handle_t queue;
  void *memory;
  MUST(urContextCreate(1, &handle, nullptr, &context));
  if (where == "launch") {
    MUST(urQueueCreate(context, handle, nullptr, &queue));
    MUST(urUSMDeviceAlloc(context, handle, nullptr, nullptr, 64, &memory));
  }
  auto launch = [&] {
    MUST(urEnqueueUSMFill(queue, memory, 1, "x", 64, 0, nullptr, nullptr));
    MUST(urQueueFinish(queue));
  };
  if (where == "launch") launch();
  std::atexit([] { ualarm(0, 0), ask(), std::printf("%ld\n", calls.load()); });

  if (where == "_Fork") {
    std::atomic<bool> done = false;
    std::thread busy([&] {
      while (!done) ask(), usleep(10);
    });
    int failures = 0;
    for (int child = 0, status; child < 20; child++) {
      if (!_Fork()) {
        for (int call = 0; call < 100; call++) ask();
        _exit(0);
      }
      failures += wait(&status) < 0 || status != 0;
    }
    done = true, busy.join();
    return failures;
  }
  struct sigaction action {};
  action.sa_flags = SA_RESTART;
  action.sa_handler = [](int) {
    ticks++;
    if (!exits) ask();
    if (exits && ticks == 30) std::exit(0);
  };
  sigaction(SIGALRM, &action, nullptr), pthread_sigmask(SIG_UNBLOCK, &alarms, nullptr);
  ualarm(100, 100);
  while (ticks < 2000) where == "launch" ? launch() : ask();
}
