// A stand-in for HIP's runtime, under UR's real HIP adapter. Memory is the host's, and copies and fills happen at once.
// Kernels do not run. Each stream is only a time, until which it is busy. The constants and offsets are those of HIP 7.1.
//
// With HIP_STAND_IN_AGE, the first event, from which the adapter measures, is that many seconds old.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

enum Error { OK = 0, INVALID_VALUE = 1, NOT_FOUND = 500, NOT_READY = 600 };
enum Memory { HOST = 1, DEVICE = 2, MANAGED };
constexpr int VERSION = 7'01'00000;
constexpr int64_t KERNEL_NS = 23'000, KNOWN_NS = 10'000'000, LATENCY_NS = 3'000;

// A stream, an event, a kernel and a graph each hold only a number of nanoseconds.
using Time = int64_t *;

static std::mutex lock;
static auto &allocations = *new std::map<const char *, std::pair<size_t, Memory>>;
static auto &events = *new std::set<Time>;
static int64_t null_stream;

static int64_t now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC_RAW, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

static int64_t &busy_until(Time stream) { return stream ? *stream : null_stream; }

static Error occupy(Time stream, int64_t ns) {
  const std::lock_guard held(lock);
  busy_until(stream) = std::max(busy_until(stream), now() + LATENCY_NS) + ns;
  return OK;
}

static Error wait_until(int64_t time) {
  while (now() < time) {}
  return OK;
}

static int64_t &time_of(Time event) {
  const std::lock_guard held(lock);
  if (!events.count(event)) std::fputs("an event was used after it was destroyed\n", stderr), std::abort();
  return *event;
}

static Error allocate(void **memory, size_t size, Memory kind) {
  const std::lock_guard held(lock);
  *memory = std::aligned_alloc(256, (size + 255) / 256 * 256);
  allocations[static_cast<char *>(*memory)] = {size, kind};
  return OK;
}

static Error make(Time *handle, int64_t ns = 0) { return *handle = new int64_t(ns), OK; }
static Error end(Time handle) { return delete handle, OK; }
template <class T> static Error give(T *place, T value) { return *place = value, OK; }

extern "C" {
const char *hipGetErrorName(int) { return "hipErrorStandIn"; }
const char *hipGetErrorString(int) { return "the stand-in lacks this"; }
Error hipInit(unsigned) { return OK; }
Error hipSetDevice(int) { return OK; }
Error hipGetDeviceCount(int *count) { return give(count, 1); }
Error hipDeviceGet(int *device, int number) { return give(device, number); }
Error hipDriverGetVersion(int *version) { return give(version, VERSION); }
Error hipRuntimeGetVersion(int *version) { return give(version, VERSION); }
Error hipDeviceTotalMem(size_t *bytes, int) { return give(bytes, size_t{1} << 34); }
Error hipDeviceGetName(char *name, int, int) { return std::strcpy(name, "Stand-in AMD GPU"), OK; }

Error hipDeviceGetAttribute(int *value, int attribute, int) {
  enum { CONCURRENT_MANAGED_ACCESS = 9, INTEGRATED = 16, MANAGED_MEMORY = 24, WARP_SIZE = 87, IMAGE_SUPPORT = 10014 };
  const std::map<int, int> special{
      {CONCURRENT_MANAGED_ACCESS, 1}, {INTEGRATED, 0}, {MANAGED_MEMORY, 1}, {WARP_SIZE, 64}, {IMAGE_SUPPORT, 0}};
  return give(value, special.count(attribute) ? special.at(attribute) : 1024);
}

Error hipGetDevicePropertiesR0600(char *properties, int device) {
  constexpr size_t SIZE = 1472, ARCHITECTURE = 1160;
  std::memset(properties, 0, SIZE), std::strcpy(properties + ARCHITECTURE, "gfx90a");
  return hipDeviceGetName(properties, 256, device);
}

Error hipStreamCreateWithFlags(Time *stream, unsigned) { return make(stream); }
Error hipStreamCreateWithPriority(Time *stream, unsigned, int) { return make(stream); }
Error hipStreamDestroy(Time stream) { return end(stream); }
Error hipStreamSynchronize(Time stream) { return wait_until(busy_until(stream)); }
Error hipStreamQuery(Time stream) { return now() < busy_until(stream) ? NOT_READY : OK; }
Error hipStreamWaitEvent(Time stream, Time event, unsigned) { return give(stream, std::max(*stream, time_of(event))); }

Error hipEventCreate(Time *event) {
  const std::lock_guard held(lock);
  return make(event), events.insert(*event), OK;
}

Error hipEventCreateWithFlags(Time *event, unsigned) { return hipEventCreate(event); }

Error hipEventDestroy(Time event) {
  time_of(event);
  const std::lock_guard held(lock);
  return events.erase(event), end(event);
}

Error hipEventRecord(Time event, Time stream) {
  static const char *age = std::getenv("HIP_STAND_IN_AGE");
  const int64_t earlier = age ? std::atoll(std::exchange(age, nullptr)) * 1'000'000'000 : 0;
  // The stream reaches it no sooner than it would reach work, and then goes straight on.
  occupy(stream, 0);
  return give(&time_of(event), busy_until(stream) - earlier);
}

Error hipEventQuery(Time event) { return now() < time_of(event) ? NOT_READY : OK; }
Error hipEventSynchronize(Time event) { return wait_until(time_of(event)); }
Error hipEventElapsedTime(float *ms, Time from, Time to) { return give(ms, float((time_of(to) - time_of(from)) / 1e6)); }

Error hipMalloc(void **memory, size_t size) { return allocate(memory, size, DEVICE); }
Error hipHostMalloc(void **memory, size_t size, unsigned) { return allocate(memory, size, HOST); }
Error hipMallocManaged(void **memory, size_t size, unsigned) { return allocate(memory, size, MANAGED); }

Error hipFree(char *memory) {
  const std::lock_guard held(lock);
  return allocations.erase(memory) ? std::free(memory), OK : INVALID_VALUE;
}

Error hipHostFree(char *memory) { return hipFree(memory); }

struct PointerAttributes {
  int type, device;
  const void *on_device, *on_host;
  int is_managed;
  unsigned flags;
};

Error hipPointerGetAttributes(PointerAttributes *attributes, const char *address) {
  const std::lock_guard held(lock);
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin() || (--found, address >= found->first + found->second.first)) return INVALID_VALUE;
  const Memory kind = found->second.second;
  return give(attributes, {kind == HOST ? HOST : DEVICE, 0, address, address, kind == MANAGED, 0});
}

Error hipMemcpyAsync(void *to, const void *from, size_t size, int, Time stream) {
  return std::memcpy(to, from, size), occupy(stream, 2000 + size / 10);
}

Error hipMemcpyHtoDAsync(void *to, const void *from, size_t size, Time stream) { return hipMemcpyAsync(to, from, size, 0, stream); }
Error hipMemcpyDtoHAsync(void *to, const void *from, size_t size, Time stream) { return hipMemcpyAsync(to, from, size, 0, stream); }

Error hipMemsetD32Async(int *to, int value, size_t count, Time stream) {
  return std::fill_n(to, count, value), occupy(stream, 2000 + count * sizeof value / 10);
}

Error hipMemsetD8Async(void *to, unsigned char value, size_t size, Time stream) {
  return std::memset(to, value, size), occupy(stream, 2000 + size / 10);
}

Error hipModuleLoadDataEx(const void **module, const void *image, unsigned, void *, void *) { return give(module, image); }
Error hipModuleUnload(void *) { return OK; }

Error hipModuleGetFunction(Time *kernel, void *, const char *name) {
  return std::strstr(name, "_with_offset") ? NOT_FOUND : make(kernel, std::strstr(name, "known") ? KNOWN_NS : KERNEL_NS);
}

Error hipFuncGetAttribute(int *value, int, Time) { return give(value, 1024); }
Error hipModuleOccupancyMaxPotentialBlockSize(int *grid, int *block, Time, size_t, int) { return *grid = 1, give(block, 256); }

Error hipModuleLaunchKernel(Time kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Time stream) {
  return occupy(stream, *kernel);
}

Error hipGraphCreate(Time *graph, unsigned) { return make(graph); }
Error hipGraphDestroy(Time graph) { return end(graph); }
Error hipGraphAddKernelNode(Time *node, Time graph) { return *graph += KERNEL_NS, make(node); }
Error hipGraphInstantiateWithFlags(Time *executable, Time graph) { return make(executable, *graph); }
Error hipGraphExecDestroy(Time executable) { return end(executable); }
Error hipGraphLaunch(Time executable, Time stream) { return occupy(stream, *executable); }
}
