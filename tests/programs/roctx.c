// Stands for AMD's library, and says at the end how many calls reached it.
#include <stdint.h>
#include <stdio.h>

static int calls, depth = 40;

int roctxRangePushA(const char *name) { return calls++, depth++; }
int roctxRangePop(void) { return calls++, --depth; }
uint64_t roctxRangeStartA(const char *name) { return calls++, 77; }
void roctxRangeStop(uint64_t id) { calls += id == 77; }
void roctxMarkA(const char *name) { calls++; }

__attribute__((destructor)) static void tell(void) { printf("roctx %d\n", calls); }
