// Intel's real driver, with the one thing that it lacks in its simulation mode and that PTI cannot do without: a clock.
// It is linked to that driver, where the loader finds all its other tables.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>
#include <ze_ddi.h>

static ze_result_t read_clocks(ze_device_handle_t device, uint64_t *host, uint64_t *on_device) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  *host = *on_device = now.tv_sec * 1000000000ull + now.tv_nsec;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetDeviceProcAddrTable(ze_api_version_t version, ze_device_dditable_t *table) {
  const ze_pfnGetDeviceProcAddrTable_t real = dlsym(RTLD_NEXT, "zeGetDeviceProcAddrTable");
  const ze_result_t result = real(version, table);
  table->pfnGetGlobalTimestamps = read_clocks;
  return result;
}
