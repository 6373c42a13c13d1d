// Passes each line of the named file, which is bytes in hex, to UR by value, as the pattern of a fill.
#include "direct.hpp"

#include <fstream>
#include <string>
#include <vector>

int main(int, char **argv) {
  Device device;
  ur_context_handle_t context;
  ur_queue_handle_t queue;
  void *memory;
  MUST(urContextCreate(1, &device.handle, nullptr, &context));
  MUST(urQueueCreate(context, device.handle, nullptr, &queue));
  MUST(urUSMDeviceAlloc(context, device.handle, nullptr, nullptr, 1 << 16, &memory));
  std::ifstream file(argv[1]);
  for (std::string line; file >> line;) {
    std::vector<unsigned char> bytes;
    for (size_t at = 0; at < line.size(); at += 2) bytes.push_back(std::stoi(line.substr(at, 2), nullptr, 16));
    MUST(urEnqueueUSMFill(queue, memory, bytes.size(), bytes.data(), bytes.size(), 0, nullptr, nullptr));
    MUST(urQueueFinish(queue));
  }
}
