// A stand-in for an Intel GPU's driver, under the real Level Zero loader, UR adapters and PTI.
// Work runs on the calling thread as soon as it is submitted. Copies and fills are real, a kernel or a prefetch
// only takes KERNEL_NS, and a module is SPIR-V, or its magic number and the names of its kernels after a space each.
// As on a Ponte Vecchio, the addresses of device memory start with 0xff00, and the host cannot use them.
// STAND_IN_CLOCK_BITS makes its clock wrap. With STAND_IN_COUNTS, it prints a line for each submission.
// With STAND_IN_FAULT, a kernel faults if its first argument is in no allocation. `lost` then fails every wait, and
// `abort` prints the address as Intel's driver does. `amd` prints it as AMD's does.
#include <ze_ddi.h>
#include <zes_ddi.h>
#include <zet_ddi.h>

#include <algorithm>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <functional>
#include <iterator>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

namespace {
constexpr uint64_t KERNEL_NS = 200'000;
// The device's clock is this far behind the host's, so that a tracer has to align them.
constexpr uint64_t CLOCK_LAG_NS = 1'000'000'000;
constexpr size_t PAGE = 1 << 16;
constexpr uint64_t MEMORY_BYTES = 1ull << 33, LARGEST_ALLOCATION = 1ull << 32, DEVICE_BITS = 0xff00ull << 48;
constexpr uint32_t PONTE_VECCHIO = 12 << 22 | 60 << 14 | 7;

uint64_t host_time() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  return now.tv_sec * 1'000'000'000ull + now.tv_nsec;
}

const int CLOCK_BITS = std::getenv("STAND_IN_CLOCK_BITS") ? std::atoi(std::getenv("STAND_IN_CLOCK_BITS")) : 64;

uint64_t device_time(uint64_t host = host_time()) { return (host - CLOCK_LAG_NS) & ~0ull >> (64 - CLOCK_BITS); }

void take_time() {
  for (const uint64_t end = host_time() + KERNEL_NS; host_time() < end;) {}
}

// The loader may look at the first words of a handle.
struct Opaque {
  void *reserved[8];
};
Opaque the_driver, the_device;

struct Pool : Opaque {
  ze_context_handle_t context;
  ze_event_pool_flags_t flags;
};

struct Event : Opaque {
  Pool *pool;
  bool signalled;
  ze_kernel_timestamp_data_t times;
};

using Command = std::function<void()>;

struct List : Opaque {
  ze_context_handle_t context;
  bool immediate;
  std::vector<Command> commands;
};

struct Named : Opaque {
  std::vector<std::string> names;
  // By the name of a kernel, how many it takes.
  std::map<std::string, uint32_t> arguments;
  // Of a kernel.
  const char *first_argument;
};

template <class T> T &as(const void *handle) { return *static_cast<T *>(const_cast<void *>(handle)); }

template <class Handle> void give(Handle *to, void *object) {
  if (to) *to = static_cast<Handle>(object);
}

std::atomic<bool> is_lost;

void append(ze_command_list_handle_t handle, ze_event_handle_t signal, Command work = [] {}) {
  Command timed = [=] {
    const uint64_t start = device_time();
    work();
    if (signal) as<Event>(signal).times = {start, device_time()}, as<Event>(signal).signalled = !is_lost;
  };
  List &list = as<List>(handle);
  list.immediate ? timed() : list.commands.push_back(timed);
}

void execute(const std::vector<ze_command_list_handle_t> &lists) {
  for (auto list : lists)
    for (const Command &command : as<List>(list).commands) command();
}

struct Heap {
  std::mutex lock;
  std::map<const char *, std::pair<size_t, ze_memory_type_t>> blocks;
  uint64_t device_bytes;
} &heap = *new Heap{};

// Where the bytes of any kind of memory really are.
template <class T> T *on_host(T *address) { return reinterpret_cast<T *>(reinterpret_cast<uint64_t>(address) & ~DEVICE_BITS); }

ze_result_t allocate(size_t size, ze_memory_type_t type, void **address) {
  const bool is_on_device = type == ZE_MEMORY_TYPE_DEVICE;
  std::lock_guard guard(heap.lock);
  if (size > LARGEST_ALLOCATION) return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
  if (is_on_device && heap.device_bytes + size > MEMORY_BYTES) return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
  const auto start = reinterpret_cast<uint64_t>(std::aligned_alloc(PAGE, (size + PAGE - 1) / PAGE * PAGE));
  *address = reinterpret_cast<void *>(is_on_device ? start | DEVICE_BITS : start);
  heap.blocks[static_cast<char *>(*address)] = {size, type};
  heap.device_bytes += is_on_device ? size : 0;
  return ZE_RESULT_SUCCESS;
}

void release(void *address) {
  std::lock_guard guard(heap.lock);
  const auto block = heap.blocks.extract(static_cast<char *>(address));
  if (block && block.mapped().second == ZE_MEMORY_TYPE_DEVICE) heap.device_bytes -= block.mapped().first;
  if (block) std::free(on_host(address));
}

ze_memory_type_t type_at(const char *address) {
  std::lock_guard guard(heap.lock);
  auto after = heap.blocks.upper_bound(address);
  if (after == heap.blocks.begin()) return ZE_MEMORY_TYPE_UNKNOWN;
  const auto &[start, block] = *std::prev(after);
  return address < start + block.first ? block.second : ZE_MEMORY_TYPE_UNKNOWN;
}

// Intel's driver prints through such a variable.
int (*volatile print_list)(FILE *, const char *, va_list) = std::vfprintf;

void print(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print_list(stderr, format, arguments);
  va_end(arguments);
}

void run_kernel(const char *address) {
  take_time();
  const char *fault = std::getenv("STAND_IN_FAULT");
  if (!fault || type_at(address) != ZE_MEMORY_TYPE_UNKNOWN) return;
  const unsigned long long page = reinterpret_cast<uint64_t>(address) & ~0xfffull;
  is_lost = true;
  if (!std::strcmp(fault, "lost")) return;
  if (!std::strcmp(fault, "amd"))
    std::fprintf(stderr, "Memory access fault by GPU node-%u (Agent handle: %p) on address %p%s. Reason: %s.\n", 2, &the_device,
                 reinterpret_cast<void *>(page), "", "Page not present");
  else
    print("Segmentation fault from GPU at 0x%llx, ctx_id: %u (%s) type: %d (%s), level: %d (%s), access: %d (%s), banned: %d, aborting.\n",
          page, 1, "CCS", 0, "NotPresent", 1, "PDE", 1, "Write", 1);
  std::abort();
}

template <class Handle> ze_result_t wait_for(Handle, uint64_t) { return is_lost ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS; }

Named *read_module(const uint8_t *bytes, size_t size) {
  auto *module = new Named{};
  if (bytes[4] == ' ') {
    std::istringstream text(std::string(bytes + 4, bytes + size));
    for (std::string name; text >> name;) module->names.push_back(name), module->arguments[name] = 1;
    return module;
  }
  constexpr uint32_t HEADER_WORDS = 5, OP_ENTRY_POINT = 15, OP_FUNCTION = 54, OP_FUNCTION_PARAMETER = 55;
  const auto *words = reinterpret_cast<const uint32_t *>(bytes);
  std::map<uint32_t, std::string> name_of;
  uint32_t function = 0;
  for (const uint32_t *at = words + HEADER_WORDS; at < words + size / 4; at += *at >> 16) {
    const uint32_t op = *at & 0xffff;
    if (op == OP_ENTRY_POINT) module->names.push_back(name_of[at[2]] = reinterpret_cast<const char *>(at + 3));
    if (op == OP_FUNCTION) function = at[2];
    if (op == OP_FUNCTION_PARAMETER) module->arguments[name_of[function]]++;
  }
  return module;
}

ze_result_t create_counting_event(ze_context_handle_t context, void *, const void *, void **event) {
  *event = new Event{{}, new Pool{{}, context, ZE_EVENT_POOL_FLAG_HOST_VISIBLE | ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP}, true};
  return ZE_RESULT_SUCCESS;
}

// A function that runs `body` and succeeds.
template <class Body, class... Params> void answer(ze_result_t (*&entry)(Params...), Body body) {
  static Body kept = body;
  entry = [](Params... params) { return kept(params...), ZE_RESULT_SUCCESS; };
}

// Functions that are not named below succeed and do nothing.
template <class Table> void fill(Table &) {}

void fill(ze_global_dditable_t &table) {
  answer(table.pfnInitDrivers, [](auto count, auto drivers, auto) { *count = 1, give(drivers, &the_driver); });
}

void fill(ze_driver_dditable_t &table) {
  answer(table.pfnGet, [](auto count, auto drivers) { *count = 1, give(drivers, &the_driver); });
  answer(table.pfnGetApiVersion, [](auto, auto version) { *version = ZE_API_VERSION_1_12; });
  answer(table.pfnGetProperties, [](auto, auto properties) { properties->driverVersion = 0x0103ffff; });
  answer(table.pfnGetExtensionProperties, [](auto, auto count, auto extensions) {
    const ze_driver_extension_properties_t all[] = {{ZE_MODULE_PROGRAM_EXP_NAME, ZE_MAKE_VERSION(1, 0)},
                                                    {ZE_GLOBAL_OFFSET_EXP_NAME, ZE_MAKE_VERSION(1, 0)},
                                                    {ZE_EVENT_POOL_COUNTER_BASED_EXP_NAME, ZE_MAKE_VERSION(1, 0)},
                                                    {ZE_IMMEDIATE_COMMAND_LIST_APPEND_EXP_NAME, ZE_MAKE_VERSION(1, 0)}};
    *count = std::size(all);
    if (extensions) std::copy_n(all, *count, extensions);
  });
  table.pfnGetExtensionFunctionAddress = [](auto, const char *name, void **function) {
    *function = std::strcmp(name, "zexCounterBasedEventCreate2") ? nullptr : reinterpret_cast<void *>(create_counting_event);
    return *function ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_INVALID_ARGUMENT;
  };
}

void fill(ze_device_dditable_t &table) {
  answer(table.pfnGet, [](auto, auto count, auto devices) { *count = 1, give(devices, &the_device); });
  answer(table.pfnGetSubDevices, [](auto, auto count, auto) { *count = 0; });
  answer(table.pfnGetRootDevice, [](auto, auto root) { *root = nullptr; });
  answer(table.pfnGetCacheProperties, [](auto, auto count, auto) { *count = 1; });
  answer(table.pfnGetGlobalTimestamps, [](auto, auto host, auto device) { *host = host_time(), *device = device_time(*host); });
  answer(table.pfnGetProperties, [](auto, auto it) {
    std::strcpy(it->name, "Stand-in GPU");
    it->type = ZE_DEVICE_TYPE_GPU, it->vendorId = 0x8086, it->flags = 0, it->maxMemAllocSize = LARGEST_ALLOCATION;
    it->numSlices = it->numSubslicesPerSlice = it->numEUsPerSubslice = it->numThreadsPerEU = it->physicalEUSimdWidth = 8;
    // From 1.2 it is ticks per second, and before that nanoseconds per tick.
    it->timerResolution = it->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2 ? 1'000'000'000 : 1;
    it->timestampValidBits = it->kernelTimestampValidBits = CLOCK_BITS;
    auto *more = static_cast<ze_device_ip_version_ext_t *>(it->pNext);
    if (more && more->stype == ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT) more->ipVersion = PONTE_VECCHIO;
  });
  answer(table.pfnGetComputeProperties, [](auto, auto it) {
    it->maxTotalGroupSize = it->maxGroupSizeX = it->maxGroupSizeY = it->maxGroupSizeZ = 1024;
    it->maxGroupCountX = it->maxGroupCountY = it->maxGroupCountZ = UINT32_MAX;
    it->numSubGroupSizes = 1, it->subGroupSizes[0] = 16;
  });
  answer(table.pfnGetModuleProperties, [](auto, auto it) { it->spirvVersionSupported = ZE_MAKE_VERSION(1, 4), it->flags = 7; });
  answer(table.pfnGetCommandQueueGroupProperties, [](auto, auto count, auto it) {
    *count = 1;
    if (it) it->flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
    if (it) it->numQueues = 1, it->maxMemoryFillPatternSize = 128;
  });
  answer(table.pfnGetMemoryProperties, [](auto, auto count, auto it) {
    *count = 1;
    if (it) it->totalSize = MEMORY_BYTES;
  });
  answer(table.pfnGetMemoryAccessProperties, [](auto, auto it) {
    it->hostAllocCapabilities = it->deviceAllocCapabilities = it->sharedSingleDeviceAllocCapabilities = 15;
  });
}

void fill(ze_context_dditable_t &table) {
  answer(table.pfnCreate, [](auto, auto, auto context) { give(context, new Opaque{}); });
}

void fill(ze_fence_dditable_t &table) {
  answer(table.pfnCreate, [](auto, auto, auto fence) { give(fence, new Opaque{}); });
  table.pfnHostSynchronize = wait_for;
}

void fill(ze_mem_dditable_t &table) {
  table.pfnAllocHost = [](auto, auto, auto size, auto, auto to) { return allocate(size, ZE_MEMORY_TYPE_HOST, to); };
  table.pfnAllocDevice = [](auto, auto, auto size, auto, auto, auto to) { return allocate(size, ZE_MEMORY_TYPE_DEVICE, to); };
  table.pfnAllocShared = [](auto, auto, auto, auto size, auto, auto, auto to) { return allocate(size, ZE_MEMORY_TYPE_SHARED, to); };
  answer(table.pfnFree, [](auto, void *address) { release(address); });
  answer(table.pfnFreeExt, [](auto, auto, void *address) { release(address); });
  answer(table.pfnGetAllocProperties, [](auto, const void *address, auto it, auto device) {
    it->type = type_at(static_cast<const char *>(address)), it->pageSize = PAGE;
    give(device, it->type == ZE_MEMORY_TYPE_DEVICE || it->type == ZE_MEMORY_TYPE_SHARED ? &the_device : nullptr);
  });
}

void fill(ze_event_pool_dditable_t &table) {
  answer(table.pfnCreate, [](auto context, auto asked, auto, auto, auto pool) { give(pool, new Pool{{}, context, asked->flags}); });
  answer(table.pfnGetFlags, [](auto pool, auto flags) { *flags = as<Pool>(pool).flags; });
  answer(table.pfnGetContextHandle, [](auto pool, auto context) { *context = as<Pool>(pool).context; });
}

void fill(ze_event_dditable_t &table) {
  answer(table.pfnCreate, [](auto pool, auto, auto event) { give(event, new Event{{}, &as<Pool>(pool)}); });
  answer(table.pfnHostSignal, [](auto event) { as<Event>(event).signalled = true; });
  answer(table.pfnHostReset, [](auto event) { as<Event>(event).signalled = false; });
  answer(table.pfnGetEventPool, [](auto event, auto pool) { give(pool, as<Event>(event).pool); });
  answer(table.pfnQueryKernelTimestamp, [](auto event, auto it) { it->global = it->context = as<Event>(event).times; });
  table.pfnHostSynchronize = wait_for;
  table.pfnQueryStatus = [](ze_event_handle_t event) { return as<Event>(event).signalled ? ZE_RESULT_SUCCESS : ZE_RESULT_NOT_READY; };
}

void fill(ze_command_queue_dditable_t &table) {
  answer(table.pfnCreate, [](auto, auto, auto, auto queue) { give(queue, new Opaque{}); });
  answer(table.pfnExecuteCommandLists, [](auto, auto count, auto lists, auto) {
    if (std::getenv("STAND_IN_COUNTS")) std::puts("submission");
    execute({lists, lists + count});
  });
  answer(table.pfnGetOrdinal, [](auto, auto ordinal) { *ordinal = 0; });
  table.pfnSynchronize = wait_for;
  answer(table.pfnGetIndex, [](auto, auto index) { *index = 0; });
}

void fill(ze_command_list_exp_dditable_t &table) {
  answer(table.pfnImmediateAppendCommandListsExp, [](auto list, auto count, auto lists, auto signal, auto...) {
    append(list, signal, [=] { execute({lists, lists + count}); });
  });
}

void fill(ze_command_list_dditable_t &table) {
  answer(table.pfnCreate, [](auto context, auto, auto, auto list) { give(list, new List{{}, context, false}); });
  answer(table.pfnCreateImmediate, [](auto context, auto, auto, auto list) { give(list, new List{{}, context, true}); });
  answer(table.pfnReset, [](auto list) { as<List>(list).commands.clear(); });
  answer(table.pfnGetDeviceHandle, [](auto, auto device) { give(device, &the_device); });
  answer(table.pfnGetContextHandle, [](auto list, auto context) { *context = as<List>(list).context; });
  answer(table.pfnGetOrdinal, [](auto, auto ordinal) { *ordinal = 0; });
  answer(table.pfnImmediateGetIndex, [](auto, auto index) { *index = 0; });
  answer(table.pfnIsImmediate, [](auto list, auto immediate) { *immediate = as<List>(list).immediate; });
  table.pfnHostSynchronize = wait_for;
  answer(table.pfnAppendBarrier, [](auto list, auto signal, auto...) { append(list, signal); });
  answer(table.pfnAppendSignalEvent, [](auto list, auto signal) { append(list, signal); });
  answer(table.pfnAppendEventReset, [](auto list, auto event) { append(list, nullptr, [=] { as<Event>(event).signalled = false; }); });
  answer(table.pfnAppendWriteGlobalTimestamp, [](auto list, auto to, auto signal, auto...) {
    append(list, signal, [=] { *on_host(to) = device_time(); });
  });
  answer(table.pfnAppendLaunchKernel, [](auto list, auto kernel, auto, auto signal, auto...) {
    append(list, signal, [address = as<Named>(kernel).first_argument] { run_kernel(address); });
  });
  answer(table.pfnAppendMemoryPrefetch, [](auto list, auto, auto) { append(list, nullptr, take_time); });
  answer(table.pfnAppendMemoryCopy, [](auto list, auto to, auto from, auto size, auto signal, auto...) {
    append(list, signal, [=] { std::memmove(on_host(to), on_host(from), size); });
  });
  answer(table.pfnAppendMemoryFill, [](auto list, auto to, auto from, auto width, auto size, auto signal, auto...) {
    append(list, signal, [=, pattern = std::string(static_cast<const char *>(from), width)] {
      for (size_t at = 0; at < size; at++) static_cast<char *>(on_host(to))[at] = pattern[at % width];
    });
  });
  answer(table.pfnAppendQueryKernelTimestamps, [](auto list, auto count, auto events, auto to, auto offsets, auto signal, auto...) {
    for (uint32_t at = 0; at < count; at++) {
      void *place = static_cast<char *>(on_host(to)) + (offsets ? offsets[at] : at * sizeof(ze_kernel_timestamp_result_t));
      append(list, nullptr, [place, &times = as<Event>(events[at]).times] { as<ze_kernel_timestamp_result_t>(place) = {times, times}; });
    }
    append(list, signal);
  });
}

void fill(ze_module_dditable_t &table) {
  answer(table.pfnCreate, [](auto, auto, auto asked, auto module, auto log) {
    give(module, read_module(asked->pInputModule, asked->inputSize)), give(log, new Opaque{});
  });
  answer(table.pfnGetProperties, [](auto, auto it) { it->flags = 0; });
  answer(table.pfnGetKernelNames, [](auto module, auto count, auto names) {
    *count = as<Named>(module).names.size();
    for (uint32_t at = 0; names && at < *count; at++) names[at] = as<Named>(module).names[at].c_str();
  });
}

void fill(ze_kernel_dditable_t &table) {
  answer(table.pfnCreate, [](auto module, auto asked, auto kernel) { give(kernel, new Named{{}, {asked->pKernelName}, as<Named>(module).arguments}); });
  answer(table.pfnSetArgumentValue, [](auto kernel, auto index, auto size, auto value) {
    if (index == 0 && size == sizeof(char *)) as<Named>(kernel).first_argument = value ? as<const char *>(value) : nullptr;
  });
  answer(table.pfnSuggestGroupSize, [](auto, auto, auto, auto, auto x, auto y, auto z) { *x = *y = *z = 1; });
  answer(table.pfnGetProperties, [](auto kernel, auto it) {
    it->numKernelArgs = as<Named>(kernel).arguments[as<Named>(kernel).names[0]], it->maxSubgroupSize = 16;
  });
  answer(table.pfnGetName, [](auto kernel, auto size, auto name) {
    *size = as<Named>(kernel).names[0].size() + 1;
    if (name) std::strcpy(name, as<Named>(kernel).names[0].c_str());
  });
}

template <ze_result_t Default, class Table> ze_result_t provide(Table *table) {
  ze_result_t (*const fallback)() = [] { return Default; };
  std::fill_n(reinterpret_cast<ze_result_t (**)()>(table), sizeof(Table) / sizeof(fallback), fallback);
  fill(*table);
  return ZE_RESULT_SUCCESS;
}
} // namespace

// The tools and system management APIs are there, and support nothing.
#define TABLE(getter, type, is_core)                                                                                   \
  extern "C" ze_result_t getter(ze_api_version_t, type *table) {                                                       \
    return provide<is_core ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNSUPPORTED_FEATURE>(table);                          \
  }
// One TABLE for each getter in the headers.
#include <tables.inc>
