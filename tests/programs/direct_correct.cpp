// A direct client that does what looks like a mistake, and is allowed.
#include "direct.hpp"

int main() {
  Device device;
  ur_context_handle_t contexts[2];
  ur_queue_handle_t queues[2];
  ur_event_handle_t events[2];
  void *memory[2];
  const char zero = 0;
  for (int at = 0; at < 2; at++) {
    MUST(urContextCreate(1, &device.handle, nullptr, contexts + at));
    MUST(urQueueCreate(contexts[at], device.handle, nullptr, queues + at));
    MUST(urUSMDeviceAlloc(contexts[at], device.handle, nullptr, nullptr, 4096, memory + at));
    MUST(urEnqueueUSMFill(queues[at], memory[at], 1, &zero, 4096, 0, nullptr, events + at));
  }
  // The free itself waits for the fill.
  MUST(urUSMFree(contexts[0], memory[0]));
  // An adapter may refuse the events of two contexts.
  if (urEventWait(2, events)) MUST(urQueueFinish(queues[1]));
  MUST(urUSMFree(contexts[1], memory[1]));

  const ur_image_format_t format{UR_IMAGE_CHANNEL_ORDER_RGBA, UR_IMAGE_CHANNEL_TYPE_FLOAT};
  ur_image_desc_t description{UR_STRUCTURE_TYPE_IMAGE_DESC, nullptr, UR_MEM_TYPE_IMAGE2D, 32, 8, 1};
  ur_mem_handle_t image;
  MUST(urMemImageCreate(contexts[0], UR_MEM_FLAG_READ_WRITE, &format, &description, nullptr, &image));
  MUST(urMemRelease(image));
  for (int at = 0; at < 2; at++) {
    MUST(urEventRelease(events[at]));
    MUST(urQueueRelease(queues[at]));
    MUST(urContextRelease(contexts[at]));
  }
}
