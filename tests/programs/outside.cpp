// A launch through UR, and then a fill that goes straight to CUDA on a stream of its own, as a library's work would.
#include "launcher.hpp"

#include <dlfcn.h>

template <class... Args> void cuda(const char *name, Args... args) {
  if (reinterpret_cast<int (*)(Args...)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name))(args...)) std::abort();
}

int main() {
  sycl::queue queue;
  int *data = sycl::malloc_device<int>(1024, queue);
  queue.submit([&](sycl::handler &handler) { Launcher{queue}(handler, PLAIN, data); }).wait();
  void *stream;
  cuda("cuStreamCreate", &stream, 1);
  cuda("cuMemsetD32Async", data, 7, size_t(1024), stream);
  cuda("cuStreamSynchronize", stream);
}
