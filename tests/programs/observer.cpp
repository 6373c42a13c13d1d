// Prints everything through which event profiling could show. With an argument, it is killed after one launch.
#include "direct.hpp"

#include <csignal>
#include <initializer_list>

template <class Get, class Handle, class Query> void show(const char *what, Get get, Handle handle, Query query) {
  uint32_t answer = 0;
  const ur_result_t result = get(handle, query, sizeof answer, &answer, nullptr);
  std::printf("%s: %d %u\n", what, result, answer);
}

int main(int argc, char **) {
  // Before 2025.2 they are OpenCL's own, which depend on how far the device has got.
  const bool counts = std::is_invocable_v<decltype(urPlatformGet), ur_adapter_handle_t, uint32_t, std::nullptr_t, std::nullptr_t>;
  Device device;
  ur_context_handle_t context;
  MUST(urContextCreate(1, &device.handle, nullptr, &context));
  void *memory;
  MUST(urUSMDeviceAlloc(context, device.handle, nullptr, nullptr, 1 << 20, &memory));
  const ur_queue_properties_t profiled{UR_STRUCTURE_TYPE_QUEUE_PROPERTIES, nullptr, UR_QUEUE_FLAG_PROFILING_ENABLE};
  for (const ur_queue_properties_t *properties : {static_cast<const ur_queue_properties_t *>(nullptr), &profiled}) {
    ur_queue_handle_t queue;
    MUST(urQueueCreate(context, device.handle, properties, &queue));
    show("flags", urQueueGetInfo, queue, UR_QUEUE_INFO_FLAGS);
    ur_event_handle_t event;
    const int pattern = 7;
    MUST(urEnqueueUSMFill(queue, memory, sizeof pattern, &pattern, 1 << 20, 0, nullptr, &event));
    if (argc > 1) std::raise(SIGKILL);
    if (counts) show("references to the event", urEventGetInfo, event, UR_EVENT_INFO_REFERENCE_COUNT);
    MUST(urEnqueueUSMFill(queue, memory, sizeof pattern, &pattern, 1 << 20, 0, nullptr, nullptr));
    MUST(urQueueFinish(queue));
    uint64_t time;
    std::printf("profiling: %d\n", urEventGetProfilingInfo(event, UR_PROFILING_INFO_COMMAND_END, sizeof time, &time, nullptr));
    MUST(urEventRelease(event));
    if (counts) show("references to the queue", urQueueGetInfo, queue, UR_QUEUE_INFO_REFERENCE_COUNT);
    MUST(urQueueRelease(queue));
  }
  if (counts) show("references to the context", urContextGetInfo, context, UR_CONTEXT_INFO_REFERENCE_COUNT);
  MUST(urUSMFree(context, memory));
  MUST(urContextRelease(context));
  MUST(urAdapterRelease(device.adapter));
  MUST(urLoaderTearDown());
}
