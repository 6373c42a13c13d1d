// For AddressSanitizer. With an argument, it writes past a block.
#include "direct.hpp"

#include <sanitizer/lsan_interface.h>
#include <sched.h>

#ifdef OWN_OPTIONS
extern "C" const char *__asan_default_options() { return "exitcode=7"; }
#endif

int main(int argc, char **) {
  Device device;
#ifdef LEAKS
  // The layer starts its thread here, which on one processor has seldom run by the exit.
  cpu_set_t one = {};
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  static ur_context_handle_t context;
  MUST(urContextCreate(1, &device.handle, nullptr, &context));
  __lsan_do_leak_check();
#endif
  volatile char *block = new char[8];
  block[argc > 1 ? 8 : 7] = 1;
  delete[] block;
  if (const char *options = std::getenv("ASAN_OPTIONS")) std::puts(options);
}
