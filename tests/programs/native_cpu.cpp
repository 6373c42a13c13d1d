// A direct client of the Native CPU adapter, whose programs are lists of host functions. On an in-order queue and then
// on an out-of-order one, it copies, launches and waits. Then it launches twice with no wait between.
#include "direct.hpp"

#include <chrono>
#include <initializer_list>

// It takes 10 ms, and adds 1.
static void known(void *const *arguments, void *) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(10);
  while (std::chrono::steady_clock::now() < end) {}
  __atomic_add_fetch(static_cast<int *>(arguments[0]), 1, __ATOMIC_RELAXED);
}

int main() {
  Device device;
  ur_context_handle_t context;
  ur_program_handle_t program;
  ur_kernel_handle_t kernel;
  void *data;
  struct {
    const char *name;
    void (*function)(void *const *, void *);
  } entries[] = {{"known", known}, {}};
  const auto *binary = reinterpret_cast<const uint8_t *>(entries);
  size_t length = sizeof entries, one = 1, zero = 0;
  MUST(urContextCreate(1, &device.handle, nullptr, &context));
  MUST(urProgramCreateWithBinary(context, 1, &device.handle, &length, &binary, nullptr, &program));
  MUST(urKernelCreate(program, "known", &kernel));
  MUST(urUSMDeviceAlloc(context, device.handle, nullptr, nullptr, 4096, &data));
  MUST(urKernelSetArgPointer(kernel, 0, nullptr, data));

  for (ur_queue_flags_t flags : {0, +UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE}) {
    const ur_queue_properties_t properties{UR_STRUCTURE_TYPE_QUEUE_PROPERTIES, nullptr, flags};
    ur_queue_handle_t queue;
    ur_event_handle_t event;
    int host[1024] = {};
    ur_bool_t is_empty;
    MUST(urQueueCreate(context, device.handle, &properties, &queue));
    auto launch = [&](ur_event_handle_t *out) {
      MUST(urEnqueueKernelLaunch(queue, kernel, 1, &zero, &one, &one, 0, nullptr, 0, nullptr, out));
    };
    MUST(urEnqueueUSMMemcpy(queue, false, data, host, sizeof host, 0, nullptr, nullptr));
    MUST(urQueueGetInfo(queue, UR_QUEUE_INFO_EMPTY, sizeof is_empty, &is_empty, nullptr));
    launch(&event);
    MUST(urEventWait(1, &event));
    MUST(urEventRelease(event));
    launch(nullptr), launch(nullptr);
    MUST(urQueueFinish(queue));
    MUST(urEnqueueUSMMemcpy(queue, true, host, data, 4, 0, nullptr, nullptr));
    std::printf("%d %d\n", is_empty, host[0]);
    MUST(urQueueRelease(queue));
  }
  MUST(urUSMFree(context, data));
  MUST(urKernelRelease(kernel));
  MUST(urProgramRelease(program));
  MUST(urContextRelease(context));
}
