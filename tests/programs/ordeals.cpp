// SYCL programs that end badly, hang, fork or churn. The first argument picks one.
#include "kernels.hpp"

#include <atomic>
#include <csignal>
#include <cstdio>
#include <pthread.h>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

using namespace std::chrono_literals;

// Never destroyed, so that it can be used at any point of the exit.
static sycl::context *context;

// One urUSMGetMemAllocInfo, whose pMem is `number`.
static void mark(size_t number) { sycl::get_pointer_type(reinterpret_cast<void *>(number), *context); }

static void marks(size_t first, size_t last) {
  while (first <= last) mark(first++);
}

// urPlatformGetInfo takes no lock, so the child of a fork can call it.
static void ask(const sycl::platform &platform) { platform.get_info<sycl::info::platform::profile>(); }

// Blocks in urEventWait until `meanwhile`, on another thread, has returned.
template <class Meanwhile> static void block(Meanwhile meanwhile) {
  cl_event gate = clCreateUserEvent(sycl::get_native<sycl::backend::opencl>(*context), nullptr);
  sycl::event event = sycl::make_event<sycl::backend::opencl>({gate}, *context);
  std::thread other([&] {
    std::this_thread::sleep_for(400ms);
    meanwhile();
    clSetUserEventStatus(gate, CL_COMPLETE);
  });
  event.wait();
  other.join();
}

static void say(const char *line) { std::puts(line), std::fflush(stdout); }

struct Marker {
  size_t number;
  ~Marker() {
    if (number) mark(number);
  }
};
static Marker at_exit{0};
static size_t in_destructor;
__attribute__((destructor)) static void unload() {
  if (in_destructor) mark(in_destructor);
}

static void end(const std::string &how, char *self) {
  if (how == "segfault") *static_cast<volatile int *>(nullptr) = 1;
  if (how == "abort") std::abort();
  if (how == "kill") std::raise(SIGKILL);
  if (how == "_exit") _exit(3);
  if (how == "exec") execl(self, self, "count", "5", nullptr);
  if (how == "handled") std::signal(SIGSEGV, [](int) { _exit(42); }), *static_cast<volatile int *>(nullptr) = 1;
  if (how == "interruptible") std::signal(SIGINT, [](int) { _exit(43); });
  say("blocked");
  std::getchar();
}

static int forks(const sycl::platform &platform) {
  std::atomic<bool> done = false;
  std::vector<std::thread> threads;
  for (int count = 0; count < 8; count++)
    threads.emplace_back([&] {
      while (!done) ask(platform), std::this_thread::sleep_for(20us);
    });
  int failures = 0;
  for (int child = 0, status; child < 20; child++) {
    if (!fork()) {
      for (int call = 0; call < 100; call++) ask(platform);
      _exit(0);
    }
    failures += wait(&status) < 0 || status != 0;
  }
  done = true;
  for (auto &thread : threads) thread.join();
  return failures;
}

int main(int argc, char **argv) {
  const std::string ordeal = argv[1], detail = argc > 2 ? argv[2] : "";
  sycl::queue queue{sycl::cpu_selector_v};
  context = new sycl::context(queue.get_context());
  const sycl::platform platform = context->get_platform();

  if (ordeal == "count") {
    marks(1, std::stoul(detail));
    say("counted");
  } else if (ordeal == "end") {
    marks(1, 5000);
    block([&] { end(detail, argv[0]); });
    marks(5001, 5010);
  } else if (ordeal == "ring") {
    Kernels kernels(queue);
    const sycl::kernel kernel = kernels["plain"];
    for (int round = 0; round < 20000; round++) kernels["first"];
    marks(1, std::stoul(detail));
    launch(queue, kernel, 1, sycl::malloc_shared<int>(2, queue)).wait();
  } else if (ordeal == "fork") {
    return forks(platform);
  } else if (ordeal == "daemon") {
    if (fork()) _exit(0);
    setsid(), close(1), close(2);
    std::this_thread::sleep_for(700ms);
    for (int call = 0; call < 50000; call++) ask(platform);
    _exit(0);
  } else if (ordeal == "threads") {
    for (size_t number = 1; number <= 3000; number++) std::thread(mark, number).join();
    pthread_barrier_t together;
    pthread_barrier_init(&together, nullptr, 256);
    std::vector<std::thread> threads;
    for (size_t first = 3001; threads.size() < 256; first += 100)
      threads.emplace_back([&, first] { mark(first), pthread_barrier_wait(&together), marks(first + 1, first + 99); });
    for (auto &thread : threads) thread.join();
  } else if (ordeal == "late") {
    std::thread([] {
      // The key's destructor runs after the layer's own, which the first call sets up.
      mark(1);
      thread_local Marker marker{2};
      pthread_key_t key;
      pthread_key_create(&key, [](void *) { mark(3); });
      pthread_setspecific(key, &marker);
    }).join();
    std::atexit([] { mark(4); });
    at_exit.number = 5, in_destructor = 6;
  } else if (ordeal == "restless") {
    marks(1, 10);
    if (chdir("/")) return 1;
    for (int descriptor = 0; descriptor < 1024; descriptor++) close(descriptor);
    marks(11, 50000);
  } else if (ordeal == "pause") {
    marks(1, 10), say("paused"), std::getchar(), marks(11, 50000);
  }
}
