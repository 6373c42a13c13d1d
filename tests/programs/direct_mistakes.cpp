// A direct client with the mistake that its argument names.
#include "direct.hpp"

#include <CL/cl.h>
#include <string>
#include <vector>

static ur_program_handle_t from_source(ur_context_handle_t context, const char *source) {
  ur_native_handle_t native;
  ur_program_handle_t program;
  MUST(urContextGetNativeHandle(context, &native));
  cl_program made = clCreateProgramWithSource(reinterpret_cast<cl_context>(native), 1, &source, nullptr, nullptr);
  MUST(urProgramCreateWithNativeHandle(reinterpret_cast<ur_native_handle_t>(made), context, nullptr, &program));
  return program;
}

// Before 2025.1 it takes one device.
template <class Create>
ur_result_t from_binary(Create create, ur_context_handle_t context, ur_device_handle_t device, size_t size,
                        const uint8_t *binary, ur_program_handle_t *program) {
  if constexpr (std::is_invocable_v<Create, decltype(context), decltype(device), size_t, decltype(binary), std::nullptr_t,
                                    decltype(program)>)
    return create(context, device, size, binary, nullptr, program);
  else
    return create(context, 1, &device, &size, &binary, nullptr, program);
}

int main(int, char **argv) {
  const std::string mistake = argv[1];
  Device device;
  ur_context_handle_t context, other;
  ur_queue_handle_t queue;
  ur_mem_handle_t buffer;
  MUST(urContextCreate(1, &device.handle, nullptr, &context));
  MUST(urContextCreate(1, &device.handle, nullptr, &other));
  MUST(urQueueCreate(context, device.handle, nullptr, &queue));
  MUST(urMemBufferCreate(mistake == "wrong-context" ? other : context, UR_MEM_FLAG_READ_WRITE, 64, nullptr, &buffer));
  char text[4096] = {};
  urEnqueueMemBufferWrite(queue, buffer, true, mistake == "out-of-bounds" ? 60 : 0, 8, text, 0, nullptr, nullptr);
  if (mistake == "handle-leak") MUST(urMemRetain(buffer));
  MUST(urMemRelease(buffer));

  if (mistake == "repeated-build") {
    ur_program_handle_t program = from_source(context, "kernel void empty() {}");
    MUST(urProgramBuild(context, program, ""));
    size_t size;
    MUST(urProgramGetInfo(program, UR_PROGRAM_INFO_BINARY_SIZES, sizeof size, &size, nullptr));
    std::vector<uint8_t> bytes(size);
    const uint8_t *binary = bytes.data();
    MUST(urProgramGetInfo(program, UR_PROGRAM_INFO_BINARIES, sizeof binary, &binary, nullptr));
    MUST(urProgramRelease(program));
    for (int round = 0; round < 4; round++) {
      MUST(from_binary(urProgramCreateWithBinary, context, device.handle, size, binary, &program));
      MUST(urProgramBuild(context, program, ""));
      MUST(urProgramRelease(program));
    }
  }
  if (mistake == "bad-source") {
    ur_program_handle_t program = from_source(context, "kernel void broken() { no_such_name; }");
    std::printf("%d\n", urProgramBuild(context, program, ""));
    size_t size;
    MUST(urProgramGetBuildInfo(program, device.handle, UR_PROGRAM_BUILD_INFO_LOG, 0, nullptr, &size));
    MUST(urProgramGetBuildInfo(program, device.handle, UR_PROGRAM_BUILD_INFO_LOG, size, text, nullptr));
    std::puts(text);
    MUST(urProgramRelease(program));
  }
  if (mistake == "bad-flag") {
    const char *message;
    int32_t code;
    std::printf("%d\n", urEnqueueUSMPrefetch(queue, text, 8, 0x40, 0, nullptr, nullptr));
    urAdapterGetLastError(device.adapter, &message, &code);
    std::puts(message);
  }
  MUST(urQueueRelease(queue));
  MUST(urContextRelease(other));
  MUST(urContextRelease(context));
}
