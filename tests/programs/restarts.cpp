// Starts and stops the loader a hundred times.
#include "direct.hpp"

int main() {
  for (int round = 0; round < 100; round++) {
    Device device;
    ur_context_handle_t context;
    ur_queue_handle_t queue;
    void *memory;
    MUST(urContextCreate(1, &device.handle, nullptr, &context));
    MUST(urQueueCreate(context, device.handle, nullptr, &queue));
    MUST(urUSMDeviceAlloc(context, device.handle, nullptr, nullptr, 4096, &memory));
    MUST(urEnqueueUSMFill(queue, memory, sizeof round, &round, 4096, 0, nullptr, nullptr));
    MUST(urQueueFinish(queue));
    MUST(urUSMFree(context, memory));
    MUST(urQueueRelease(queue));
    MUST(urContextRelease(context));
    MUST(urAdapterRelease(device.adapter));
    MUST(urLoaderTearDown());
  }
}
