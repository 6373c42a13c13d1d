// To preload: makes a CUDA context before UR starts, as an MPI library may.
#include <dlfcn.h>
#include <stdlib.h>

__attribute__((constructor)) static void start(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY), *context;
  int (*init)(unsigned) = dlsym(driver, "cuInit"), (*retain)(void **, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
  if (init(0) || retain(&context, 0)) abort();
}
