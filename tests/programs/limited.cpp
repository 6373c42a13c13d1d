// Kernels that something within them slows down. `<case> wrong` has the fault, and `<case> mended` does the same work
// without it. It prints the nanoseconds that the work took. A line that advice must name ends in its case.
#include <sycl/sycl.hpp>

#include <chrono>
#include <cstdio>

using sycl::id, sycl::nd_item, sycl::nd_range, sycl::range;
namespace experimental = sycl::ext::oneapi::experimental;

int main(int, char **argv) {
  const std::string name = argv[1];
  const bool wrong = argv[2] == std::string("wrong");
  sycl::queue queue{sycl::property::queue::in_order()};
  const size_t side = queue.get_device().is_gpu() ? 8192 : 2048, items = side * side;
  float *a = sycl::malloc_device<float>(items, queue), *b = sycl::malloc_device<float>(items, queue);
  for (float *array : {a, b}) queue.parallel_for<class clear>(items, [=](id<1> at) { array[at] = 0; }).wait();

  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < (queue.get_device().is_gpu() ? 200 : 20); round++) {
    if (name == "swapped" && wrong)
      queue.parallel_for<class by_column>(range<2>(side, side), [=](id<2> at) {
        a[at[1] * side + at[0]] += b[at[1] * side + at[0]]; // swapped
      });
    if (name == "divided" && wrong)
      queue.parallel_for<class by_remainder>(items, [=](id<1> at) {
        const size_t row = at[0] / side, column = at[0] % side;
        a[(side - 1 - row) * side + column] += b[(side - 1 - row) * side + column]; // divided
      });
    if ((name == "swapped" || name == "divided") && !wrong)
      queue.parallel_for<class by_row>(range<2>(side, side), [=](id<2> at) { a[at[0] * side + at[1]] += b[at[0] * side + at[1]]; });
    if (name == "banks")
      queue.submit([&](sycl::handler &handler) {
        const size_t pitch = wrong ? 32 : 33;
        sycl::local_accessor<float> tile(32 * pitch, handler);
        handler.parallel_for<class transpose>(nd_range<2>({side, side}, {32, 32}), [=](nd_item<2> item) {
          const size_t y = item.get_local_id(0), x = item.get_local_id(1), top = 32 * item.get_group(0), left = 32 * item.get_group(1);
          tile[y * pitch + x] = b[(top + y) * side + left + x];
          sycl::group_barrier(item.get_group());
          a[(left + y) * side + top + x] = tile[x * pitch + y]; // banks
        });
      });
    auto iterate = [&](auto half) {
      queue.parallel_for(items / 4, [=](id<1> at) {
        float value = b[at];
        for (int turn = 0; turn < 64; turn++) value = value * value * (half + half / 3) + half / 7; // doubles
        a[at] = value;
      });
    };
    if (name == "doubles") wrong ? iterate(0.5) : iterate(0.5f);
    if (name == "few") {
      const size_t workers = !wrong ? items / 1024 : queue.get_device().is_gpu() ? 1024 : 1;
      queue.parallel_for<class share>(workers, [=](id<1> first) {
        for (size_t at = first; at < items / 4; at += workers) a[at] += b[at]; // few
      });
    }
    if (name == "counts") {
      int *indices = reinterpret_cast<int *>(b);
      queue.parallel_for<class triad>(1000, [=](id<1> at) { a[at] = a[at + 1000] + 3 * a[at + 2000]; });
      queue.parallel_for<class stencil>(1000, [=](id<1> at) { a[at] = b[at] + b[at + 1], a[at] += b[at + 2]; });
      queue.parallel_for<class gather>(1000, [=](id<1> at) { a[at] = a[1000 + indices[at]]; });
    }
  }
  for (size_t part = 0, parts = wrong ? 20000 : 1; name == "launches" && part < parts; part++)
    queue.parallel_for<class piece>(16 * 20000 / parts, [=](id<1> at) { a[16 * part + at] += 1; }); // launches
  for (size_t size = 1; name == "sizes" && size <= 250; size++) queue.parallel_for<class sized>(size, [=](id<1> at) { a[at] = 1; });
  if (name == "edges") {
    sycl::queue unordered(queue.get_context(), queue.get_device());
    experimental::command_graph graph(unordered);
    graph.begin_recording(unordered);
    std::vector<sycl::event> before;
    for (int step = 0; step < 700; step++) {
      before = {unordered.single_task<class node>(before, [=] { *a += 1; })};
      if (wrong) unordered.ext_oneapi_submit_barrier();
    }
    graph.end_recording();
    unordered.ext_oneapi_graph(graph.finalize()).wait(); // edges
  }
  queue.wait();
  std::printf("%ld\n", (std::chrono::steady_clock::now() - start).count());
  sycl::free(a, queue), sycl::free(b, queue);
}
