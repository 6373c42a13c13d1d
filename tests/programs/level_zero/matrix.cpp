// `matrix [mended]`: a product of joint matrices that writes one number past its array.
#include <sycl/sycl.hpp>

using namespace sycl;
using namespace ext::oneapi::experimental::matrix;
using ext::oneapi::bfloat16;

template <class T> static auto global(T *address) {
  return address_space_cast<access::address_space::global_space, access::decorated::no>(address);
}

int main(int argc, char **) {
  queue q{property::queue::in_order()};
  bfloat16 *factors = malloc_shared<bfloat16>(256, q);
  float *product = malloc_device<float>(argc > 1 ? 128 : 127, q);
  q.parallel_for<class Multiply>(nd_range<1>(16, 16), [=](nd_item<1> item) [[sycl::reqd_sub_group_size(16)]] {
    const sub_group group = item.get_sub_group();
    joint_matrix<sub_group, bfloat16, use::a, 8, 16, layout::row_major> left;
    joint_matrix<sub_group, bfloat16, use::b, 16, 16, layout::row_major> right;
    joint_matrix<sub_group, float, use::accumulator, 8, 16> sum;
    joint_matrix_fill(group, sum, 0.f);
    joint_matrix_load(group, left, global(factors), 16), joint_matrix_load(group, right, global(factors), 16);
    joint_matrix_mad(group, sum, left, right, sum);
    joint_matrix_store(group, sum, global(product), 16, layout::row_major);
  });
  q.wait();
  free(factors, q), free(product, q);
}
