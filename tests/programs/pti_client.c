// A program's own use of PTI, to preload. CLIENT_PTI names the library. With CLIENT_COLLECTS, it counts the records of
// SYCL's calls, which PTI gets through XPTI.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { RUNTIME_CALL = 6, BUFFER = 1 << 20 };
static void *pti;
static long calls;

static int call(const char *name, void *a, void *b, void *c) { return ((int (*)(void *, void *, void *))dlsym(pti, name))(a, b, c); }

static void lend(void **buffer, size_t *size) { *buffer = malloc(BUFFER), *size = BUFFER; }

static void take(void *buffer, size_t size, size_t used) {
  for (int *record = NULL; !call("ptiViewGetNextRecord", buffer, (void *)used, &record);) calls += *record == RUNTIME_CALL;
  free(buffer);
}

static void finish(void) {
  call("ptiFlushAllViews", 0, 0, 0);
  printf("the client got %ld calls\n", calls);
}

__attribute__((constructor)) static void start(void) {
  if (!(pti = dlopen(getenv("CLIENT_PTI"), RTLD_LAZY))) abort();
  call("ptiViewSetCallbacks", lend, take, 0);
  call("ptiViewEnable", (void *)RUNTIME_CALL, 0, 0);
  if (!getenv("CLIENT_COLLECTS")) call("ptiViewDisable", (void *)RUNTIME_CALL, 0, 0);
  atexit(finish);
}
