// Work that is not a kernel, a plain copy or a fill. It prints the kinds that the device accepted. With an argument
// it prints what urscope.h collects as well.
#include "direct.hpp"

#include "../../include/urscope.h"

#include <dlfcn.h>
#include <vector>

constexpr size_t SIZE = 1 << 20;

static void show(const char *kind, ur_result_t result) {
  if (result == UR_RESULT_SUCCESS) std::printf("%s\n", kind);
}

// Only the adapters for CUDA and HIP call it. It fills 256 bytes, on CUDA.
static void native_fill(ur_queue_handle_t queue, void *memory) {
  ur_native_handle_t stream;
  MUST(urQueueGetNativeHandle(queue, nullptr, &stream));
  using Fill = int (*)(void *, unsigned char, size_t, ur_native_handle_t);
  if (void *cuda = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD))
    reinterpret_cast<Fill>(dlsym(cuda, "cuMemsetD8Async"))(memory, 1, 256, stream);
}

static int show_collected(const urscope_event *event, void *) {
  const uint32_t kind = event->kind;
  const char *name = kind == URSCOPE_PREFETCH ? "PREFETCH" : kind == URSCOPE_MAP ? "MAP" : kind == URSCOPE_UNMAP ? "UNMAP" : nullptr;
  if (name) std::printf("%s %s\n", name, event->name);
  return 0;
}

int main(int argc, char **) {
  Device device;
  ur_context_handle_t context;
  ur_queue_handle_t queue;
  ur_mem_handle_t buffer;
  void *shared, *on_device, *mapped;
  std::vector<char> host(SIZE, 7);
  MUST(urContextCreate(1, &device.handle, nullptr, &context));
  MUST(urQueueCreate(context, device.handle, nullptr, &queue));
  MUST(urUSMSharedAlloc(context, device.handle, nullptr, nullptr, SIZE, &shared));
  MUST(urUSMDeviceAlloc(context, device.handle, nullptr, nullptr, SIZE, &on_device));
  MUST(urMemBufferCreate(context, UR_MEM_FLAG_READ_WRITE, SIZE, nullptr, &buffer));
  MUST(urEnqueueMemBufferWrite(queue, buffer, true, 0, SIZE, host.data(), 0, nullptr, nullptr));

  show("prefetch", urEnqueueUSMPrefetch(queue, shared, SIZE, 1, 0, nullptr, nullptr));
  ur_event_handle_t event;
  show("map", urEnqueueMemBufferMap(queue, buffer, true, UR_MAP_FLAG_READ | UR_MAP_FLAG_WRITE, 0, 8192, 0, nullptr, &event, &mapped));
  if (static_cast<char *>(mapped)[8191] != 7) return 1;
  show("unmap", urEnqueueMemUnmap(queue, buffer, mapped, 1, &event, nullptr));
  show("native", urEnqueueNativeCommandExp(queue, native_fill, on_device, 0, nullptr, nullptr, 0, nullptr, nullptr));
  MUST(urQueueFinish(queue));
  // The oldest headers lack it.
  using Copy = ur_result_t (*)(ur_context_handle_t, void *, const void *, size_t);
  if (auto copy = reinterpret_cast<Copy>(dlsym(RTLD_DEFAULT, "urUSMContextMemcpyExp")))
    show("copy", copy(context, on_device, host.data(), 4096));
  if (argc > 1) urscope_collect(0, 0, show_collected, nullptr);

  MUST(urEventRelease(event));
  MUST(urMemRelease(buffer));
  MUST(urUSMFree(context, shared));
  MUST(urUSMFree(context, on_device));
  MUST(urQueueRelease(queue));
  MUST(urContextRelease(context));
}
