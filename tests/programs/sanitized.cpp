// Allocates 4,099 bytes and frees them. With the argument asan, msan or tsan, it first does what a program that was
// built with that device sanitizer does: it registers an image that says so.
#include <sycl/sycl.hpp>

#include <cstdint>
#include <cstdio>
#include <cstring>

extern "C" void __sycl_register_lib(const void *);

// The layouts are those of release 2026.2.
static void register_image(const char *sanitizer) {
  // A byte array starts with its length in bits.
  static struct { uint64_t bits = 32; char name[8]; } value;
  std::strncpy(value.name, sanitizer, 4);
  static const struct { const char *name; const void *value; uint32_t type; uint64_t size; } property{"sanUsed", &value, 2, 12};
  static const struct { const char *name; const void *begin, *end; } properties{"SYCL/misc properties", &property, &property + 1};
  static const struct { const void *address; const char *name; uint64_t rest[2]; } kernel{nullptr, "never_launched", {}};
  static const uint32_t code[5] = {0x07230203};
  static const struct {
    uint16_t version = 3;
    uint8_t kind = 4, format = 2;
    const char *target = "spir64", *compile_options = "", *link_options = "";
    const void *ranges[6] = {code, code + 5, &kernel, &kernel + 1, &properties, &properties + 1};
  } image;
  static const struct { uint16_t version, count; const void *images, *unused[2]; } all{1, 1, &image, {}};
  __sycl_register_lib(&all);
}

int main(int argc, char **argv) {
  if (argc > 1) register_image(argv[1]);
  sycl::queue queue{sycl::cpu_selector_v};
  char *bytes = sycl::malloc_device<char>(4099, queue), last = 0;
  queue.memset(bytes, 5, 4099).wait();
  queue.memcpy(&last, bytes + 4098, 1).wait();
  sycl::free(bytes, queue);
  std::printf("%d\n", last);
}
