// The least that a tool on SYCL's own stream does. It takes the notifications that `--sycl` takes.
#include <xpti/xpti_trace_framework.h>

#include <cstring>

static void ignore(uint16_t, xpti::trace_event_data_t *, xpti::trace_event_data_t *, uint64_t, const void *) {}

extern "C" void xptiTraceInit(unsigned, unsigned, const char *, const char *stream) {
  using point = xpti::trace_point_type_t;
  if (std::strcmp(stream, "sycl")) return;
  for (point it : {point::node_create, point::edge_create, point::task_begin, point::task_end, point::wait_begin, point::wait_end})
    xptiRegisterCallback(xptiRegisterStream(stream), uint16_t(it), ignore);
}

extern "C" void xptiTraceFinish(const char *) {}
