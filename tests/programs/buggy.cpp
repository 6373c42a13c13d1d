// Passes what no program should, and prints the results. With an argument, it passes a wild pointer instead.
#include "direct.hpp"

#include <sys/mman.h>

int main(int argc, char **) {
  Device device;
  ur_context_handle_t context;
  ur_queue_handle_t queue;
  MUST(urContextCreate(1, &device.handle, nullptr, &context));
  MUST(urQueueCreate(context, device.handle, nullptr, &queue));
  if (argc > 1) return urEventWait(2, reinterpret_cast<ur_event_handle_t *>(0xbad0));

  // Nothing can be read after this one event.
  char *pages = static_cast<char *>(mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + 4096, 4096, PROT_NONE);
  auto *events = reinterpret_cast<ur_event_handle_t *>(pages + 4096) - 1;
  ur_usm_desc_t cyclic{UR_STRUCTURE_TYPE_USM_DESC, &cyclic, 0, 0};
  ur_context_properties_t stray{UR_STRUCTURE_TYPE_CONTEXT_PROPERTIES, reinterpret_cast<void *>(0xbad0), 0};
  void *memory;
  for (ur_result_t result : (ur_result_t[]){
           urQueueFinish(nullptr),
           urEventWait(3, nullptr),
           urEnqueueEventsWait(nullptr, UINT32_MAX, events, nullptr),
           urEnqueueEventsWait(nullptr, 5000, events, nullptr),
           urEnqueueUSMFill(queue, nullptr, SIZE_MAX, events, 16, 0, nullptr, nullptr),
           urUSMHostAlloc(nullptr, &cyclic, nullptr, 64, &memory),
           urContextCreate(1, &device.handle, &stray, &context),
           urQueueCreate(context, device.handle, nullptr, nullptr),
           urKernelCreate(nullptr, nullptr, nullptr),
       })
    std::printf("%d ", result);
}
