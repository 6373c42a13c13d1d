// `esimd [mended]`: an ESIMD kernel that writes one number past its array.
#include <sycl/ext/intel/esimd.hpp>
#include <sycl/sycl.hpp>

using namespace sycl;

int main(int argc, char **) {
  queue q{property::queue::in_order()};
  float *from = malloc_shared<float>(1024, q), *to = malloc_device<float>(argc > 1 ? 1024 : 1023, q);
  q.parallel_for<class Copy>(range(64), [=](id<1> at) SYCL_ESIMD_KERNEL {
    ext::intel::esimd::simd<float, 16> row;
    row.copy_from(from + 16 * at), row.copy_to(to + 16 * at);
  });
  q.wait();
  free(from, q), free(to, q);
}
