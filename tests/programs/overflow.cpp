// For AddressSanitizer. With an argument, it writes past a block.
#include "direct.hpp"

#ifdef OWN_OPTIONS
extern "C" const char *__asan_default_options() { return "exitcode=7"; }
#endif

int main(int argc, char **) {
  Device device;
  volatile char *block = new char[8];
  block[argc > 1 ? 8 : 7] = 1;
  delete[] block;
  std::printf("%s\n", std::getenv("ASAN_OPTIONS"));
}
