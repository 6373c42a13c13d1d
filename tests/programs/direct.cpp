// A direct client. With an argument, it asks the loader for the layer of that name.
#include "direct.hpp"

int main(int argc, char **argv) {
  ur_loader_config_handle_t config;
  MUST(urLoaderConfigCreate(&config));
  if (argc > 1) MUST(urLoaderConfigEnableLayer(config, argv[1]));
  Device device(config);

  // The loader serves this one by calling urDeviceGet.
  uint32_t count;
  MUST(urDeviceGetSelected(device.platform, UR_DEVICE_TYPE_ALL, 0, nullptr, &count));
  ur_context_handle_t context;
  MUST(urContextCreate(1, &device.handle, nullptr, &context));
  // The allocator gives these the same few addresses again and again.
  for (int round = 0; round < 50; round++) {
    ur_queue_handle_t queue;
    ur_mem_handle_t buffer;
    MUST(urQueueCreate(context, device.handle, nullptr, &queue));
    MUST(urMemBufferCreate(context, UR_MEM_FLAG_READ_WRITE, 64, nullptr, &buffer));
    MUST(urMemRelease(buffer));
    MUST(urQueueRelease(queue));
  }
  // Only the validation layer returns INVALID_NULL_POINTER for this.
  size_t size;
  std::printf("%d\n", urDeviceGetInfo(device.handle, UR_DEVICE_INFO_TYPE, 4, nullptr, &size) == UR_RESULT_ERROR_INVALID_NULL_POINTER);
  MUST(urContextRelease(context));
  MUST(urAdapterRelease(device.adapter));
  MUST(urLoaderTearDown());
  MUST(urLoaderConfigRelease(config));
}
