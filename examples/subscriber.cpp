// An XPTI subscriber that prints each call on ur.call and ur.adapter.cuda.call, and one argument.
#include <ur_api.h>
#include <xpti/xpti_trace_framework.h>

#include <cstdio>
#include <cstring>

static void on_end(uint16_t, xpti::trace_event_data_t *, xpti::trace_event_data_t *, uint64_t, const void *data) {
  const auto *call = static_cast<const xpti::function_with_args_t *>(data);
  std::printf("%s = %d", call->function_name, *static_cast<const int *>(call->ret_data));
  if (!std::strcmp(call->function_name, "urEnqueueUSMMemcpy"))
    std::printf(", %zu bytes", *static_cast<const ur_enqueue_usm_memcpy_params_t *>(call->args_data)->psize);
  std::printf("\n");
}

extern "C" void xptiTraceInit(unsigned, unsigned, const char *, const char *stream) {
  if (!std::strcmp(stream, "ur.call") || !std::strcmp(stream, "ur.adapter.cuda.call"))
    xptiRegisterCallback(xptiRegisterStream(stream), uint16_t(xpti::trace_point_type_t::function_with_args_end), on_end);
}

extern "C" void xptiTraceFinish(const char *) {}
