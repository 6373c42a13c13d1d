// Stands before UR 2025.3's loader, and spoils the kernel whose name holds $SPOILED. $FAULT says how: with `crash`,
// `null` or `hang`, its launch aborts, follows a null pointer or never ends.
// With a number, its float argument is multiplied by that.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *spoiled;

#define REAL(function) ((typeof(&function))dlsym(dlopen("libur_loader.so.0", RTLD_LAZY), #function))

int urKernelCreate(void *program, const char *name, void **kernel) {
    int result = REAL(urKernelCreate)(program, name, kernel);
    if (strstr(name, getenv("SPOILED"))) spoiled = *kernel;
    return result;
}

int urKernelSetArgValue(void *kernel, uint32_t index, size_t size, void *properties, const float *value) {
    float changed = size == sizeof changed ? *value * atof(getenv("FAULT")) : 0;
    return REAL(urKernelSetArgValue)(kernel, index, size, properties, kernel == spoiled && changed ? &changed : value);
}

int urQueueFinish(void *queue) {
    if (spoiled && !strcmp(getenv("FAULT"), "crash")) abort();
    if (spoiled && !strcmp(getenv("FAULT"), "null")) *(volatile int *)0 = 1;
    while (spoiled && !strcmp(getenv("FAULT"), "hang")) pause();
    return REAL(urQueueFinish)(queue);
}
