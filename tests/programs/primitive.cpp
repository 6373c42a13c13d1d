// Runs one of oneDNN's primitives, which tells ITT of it.
#include <dnnl.hpp>

int main() {
  using dnnl::memory;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const memory::desc square({64, 64}, memory::data_type::f32, memory::format_tag::ab);
  const memory left(square, engine), right(square, engine), product(square, engine);
  dnnl::matmul({engine, square, square, square})
      .execute(stream, {{DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_DST, product}});
  stream.wait();
}
