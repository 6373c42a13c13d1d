// Another profiler, to preload: it takes CUPTI's bare activity records, and counts the kernels among them.
// CLIENT_CUPTI names the library. With CLIENT_SUBSCRIBES, it also holds the one subscription for callbacks.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { MEMCPY = 1, MEMSET = 2, KERNEL = 10, BUFFER = 256 << 10 };
static void *cupti;
static long kernels;

static int call(const char *name, void *a, void *b, void *c) {
  return ((int (*)(void *, void *, void *))dlsym(cupti, name))(a, b, c);
}

static void lend(void **buffer, size_t *size, size_t *records) { *buffer = malloc(BUFFER), *size = BUFFER, *records = 0; }

static void take(void *context, unsigned stream, void *buffer, size_t size, size_t used) {
  int (*next)(void *, size_t, int **) = dlsym(cupti, "cuptiActivityGetNextRecord");
  for (int *record = NULL; !next(buffer, used, &record);) kernels += *record == KERNEL;
  free(buffer);
}

static void ignore(void) {}

static void finish(void) {
  call("cuptiActivityFlushAll", (void *)1, 0, 0);
  fprintf(stderr, "the client got %ld kernels\n", kernels);
}

__attribute__((constructor)) static void start(void) {
  void *subscriber;
  if (!(cupti = dlopen(getenv("CLIENT_CUPTI"), RTLD_LAZY))) abort();
  if (getenv("CLIENT_SUBSCRIBES")) call("cuptiSubscribe", &subscriber, ignore, 0);
  call("cuptiActivityRegisterCallbacks", lend, take, 0);
  for (long *kind = (long[]){KERNEL, MEMCPY, MEMSET, 0}; *kind; kind++) call("cuptiActivityEnable", (void *)*kind, 0, 0);
  atexit(finish);
}
