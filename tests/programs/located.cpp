// A direct client that tells UR where its calls come from.
#include "direct.hpp"

static ur_code_location_t where(void *line) { return {"solve", "dir/solver.c", *static_cast<uint32_t *>(line), 3}; }

int main() {
  uint32_t line = 10;
  ur_loader_config_handle_t config;
  MUST(urLoaderConfigCreate(&config));
  MUST(urLoaderConfigSetCodeLocationCallback(config, where, &line));
  Device device(config);
  for (line = 20; line < 23; line++) MUST(urDeviceRetain(device.handle));
}
