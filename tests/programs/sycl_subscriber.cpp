// A user's own subscriber: it prints the streams that start, and the nodes of the sycl stream.
#include <xpti/xpti_trace_framework.h>

#include <cstdio>
#include <cstring>

static void on_node(uint16_t, xpti::trace_event_data_t *, xpti::trace_event_data_t *, uint64_t, const void *type) {
  std::printf("node %s\n", static_cast<const char *>(type));
}

extern "C" void xptiTraceInit(unsigned, unsigned, const char *, const char *stream) {
  std::printf("stream %s\n", stream);
  if (!std::strcmp(stream, "sycl")) xptiRegisterCallback(xptiRegisterStream(stream), uint16_t(xpti::trace_point_type_t::node_create), on_node);
}

extern "C" void xptiTraceFinish(const char *) {}
