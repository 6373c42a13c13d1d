// The start of a program that calls UR directly, on any release.
#pragma once
#include <ur_api.h>

#include <cstdio>
#include <cstdlib>
#include <type_traits>

#define MUST(call)                                                                                                     \
  do {                                                                                                                 \
    if (ur_result_t result = (call)) std::fprintf(stderr, "%s returned %d\n", #call, result), std::exit(90);           \
  } while (0)

// Before 2025.2 it takes a list of adapters.
template <class Get> ur_result_t first_platform(Get get, ur_adapter_handle_t adapter, ur_platform_handle_t *platform) {
  if constexpr (std::is_invocable_v<Get, ur_adapter_handle_t, uint32_t, ur_platform_handle_t *, uint32_t *>)
    return get(adapter, 1, platform, nullptr);
  else
    return get(&adapter, 1, 1, platform, nullptr);
}

// The first device of the last adapter that has one.
struct Device {
  ur_adapter_handle_t adapter{};
  ur_platform_handle_t platform{};
  ur_device_handle_t handle{};

  explicit Device(ur_loader_config_handle_t config = nullptr) {
    MUST(urLoaderInit(0, config));
    ur_adapter_handle_t adapters[8];
    uint32_t count = 0;
    MUST(urAdapterGet(0, nullptr, &count));
    MUST(urAdapterGet(count, adapters, nullptr));
    while (count-- && !handle)
      if (adapter = adapters[count]; !first_platform(urPlatformGet, adapter, &platform) && platform)
        urDeviceGet(platform, UR_DEVICE_TYPE_ALL, 1, &handle, nullptr);
    if (!handle) std::fprintf(stderr, "no device\n"), std::exit(91);
  }
};
