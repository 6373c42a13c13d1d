// `<side> <steps>`: a SYCL program with the shape of a hydrodynamics code. Each step runs 100 kernels on a square of
// shared USM, and waits after each. Most are short ones along an edge that capture the struct of all fields, some
// sweep the square with a few fields, and two are reductions whose result the host reads. It prints its own time.
#include <sycl/sycl.hpp>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <utility>

constexpr int FIELDS = 32, KERNELS = 100;

struct Field {
  size_t width, height;
  double *cells;
  double &operator()(size_t x, size_t y) const { return cells[y * width + x]; }
};

struct State {
  Field fields[FIELDS];
};

template <int N> class step_kernel;

template <int N> void launch(sycl::queue &queue, const State &state, double *sum) {
  const Field to = state.fields[N % FIELDS], from = state.fields[(N + 7) % FIELDS], more = state.fields[(N + 13) % FIELDS];
  const size_t side = to.width, inner = side - 2;
  if constexpr (N % 50 == 49) {
    const sycl::nd_range<1> range((side * side + 255) / 256 * 256, 256);
    const auto total = sycl::reduction(sum, sycl::plus<>(), sycl::property::reduction::initialize_to_identity());
    queue.parallel_for<step_kernel<N>>(range, total, [=](sycl::nd_item<1> item, auto &part) {
      if (item.get_global_id(0) < side * side) part += from.cells[item.get_global_id(0)];
    }).wait();
    if (!(*sum > 0)) std::abort();
  } else if constexpr (N % 4 == 0) {
    queue.parallel_for<step_kernel<N>>(inner * inner, [=](sycl::id<1> at) {
      const size_t x = 1 + at % inner, y = 1 + at / inner;
      to(x, y) = (from(x - 1, y) + from(x + 1, y) + more(x, y - 1) + more(x, y + 1)) / 4;
    }).wait();
  } else {
    const int depth = N % 3 + 1;
    queue.parallel_for<step_kernel<N>>(side, [=](sycl::id<1> at) {
      state.fields[N % FIELDS](at, 0) = state.fields[N % FIELDS](at, depth);
    }).wait();
  }
}

template <int... N> void step(sycl::queue &queue, const State &state, double *sum, std::integer_sequence<int, N...>) {
  (launch<N>(queue, state, sum), ...);
}

int main(int, char **argv) {
  const size_t side = std::atol(argv[1]);
  sycl::queue queue;
  State state;
  for (Field &field : state.fields) {
    field = {side, side, sycl::malloc_shared<double>(side * side, queue)};
    queue.fill(field.cells, 1.0, side * side).wait();
  }
  double *sum = sycl::malloc_shared<double>(1, queue);
  queue.single_task<class start>([=] { *sum = 0; }).wait();
  const auto start = std::chrono::steady_clock::now();
  for (int left = std::atoi(argv[2]); left > 0; left--) step(queue, state, sum, std::make_integer_sequence<int, KERNELS>());
  std::printf("took %f s\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  for (const Field &field : state.fields) sycl::free(field.cells, queue);
  sycl::free(sum, queue);
}
