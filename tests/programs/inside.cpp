// `inside CASE [mended]`: one mistake inside a kernel, or its mended twin. A case that starts with `fine-` has no mistake.
#include <sycl/sycl.hpp>

#include <map>
#include <numeric>

using namespace sycl;
template <class T, memory_order Order = memory_order::relaxed> using Atomic = atomic_ref<T, Order, memory_scope::device>;

constexpr int WIDTH = 32, COUNT = 8 * WIDTH, MANY = 1 << 22;
const nd_range<1> GROUPS(COUNT, WIDTH);

/// Gives each group an array of so many numbers.
template <class Name, class Body> void with_tile(queue &q, int size, Body body) {
  q.submit([&](handler &h) {
    local_accessor<int> tile(size, h);
    h.parallel_for<Name>(GROUPS, [=](nd_item<1> item) { body(item, int(item.get_local_id(0)), tile); });
  });
}

int main(int argc, char **argv) {
  const int mended = argc > 2, broken = !mended;
  queue q{property::queue::in_order()};
  // Each overrun stays within what the heap has given.
  float *cells = malloc_device<float>(COUNT, q); // line of cells
  int *in = malloc_shared<int>(COUNT, q), *out = malloc_shared<int>(MANY, q), *large = malloc_shared<int>(MANY, q);
  std::iota(in, in + COUNT, 0), std::iota(large, large + MANY, 0);
  // As Kokkos does, it passes the kernel's variables in memory.
  const auto through_functor = [&](int by) {
    struct Functor { const int *from; int *to; int by; } *functor = malloc_host<Functor>(1, q);
    *functor = {in, out, by};
    q.parallel_for<class Indirect>(GROUPS, [=](nd_item<1> item) {
      const int at = item.get_global_id(0);
      functor->to[at] = functor->from[at + functor->by];
    }).wait();
    free(functor, q);
  };
  const std::map<std::string, std::function<void()>> cases = {
      {"past-end", [&] {
         q.parallel_for<class Stamp>(GROUPS, [=](nd_item<1> item) { cells[item.get_global_id(0) + broken] = 1; }); // line of stamp
       }},
      {"late-turn", [&] {
         const int count = COUNT + broken;
         q.fill(cells, 1.f, COUNT);
         q.parallel_for<class Stride>(nd_range<1>(4, 4), [=](nd_item<1> item) {
           float sum = 0;
           for (int at = item.get_global_id(0); at < count; at += 4) sum += cells[at];
           out[item.get_global_id(0)] = sum;
         });
       }},
      {"gather", [&] {
         q.fill(cells, 1.f, COUNT), in[77] += broken * (COUNT - 77);
         q.parallel_for<class Gather>(GROUPS, [=](nd_item<1> item) { out[item.get_global_id(0)] = cells[in[item.get_global_id(0)]]; });
       }},
      {"functor", [&] { through_functor(3 * broken); }},
      {"functor-before", [&] { through_functor(-3 * broken); }},
      {"local-end", [&] {
         with_tile<class Spill>(q, WIDTH - broken, [=](auto item, int own, auto tile) {
           tile[own] = own, group_barrier(item.get_group()), out[item.get_global_id(0)] = tile[own / 2];
         });
       }},
      {"private-end", [&] {
         const int count = 6 + broken;
         q.parallel_for<class Scratch>(GROUPS, [=](nd_item<1> item) {
           int notes[6];
           for (int at = 0; at < 6; at++) notes[at] = in[at];
           out[item.get_global_id(0)] = notes[item.get_local_id(0) % count];
         });
       }},
      {"no-barrier", [&] {
         with_tile<class Turn>(q, WIDTH, [=](auto item, int own, auto tile) {
           tile[own] = own; // line of fill
           if (mended) group_barrier(item.get_group());
           out[item.get_global_id(0)] = tile[(own + 1) % WIDTH]; // line of use
         });
       }},
      {"sum", [&] {
         q.parallel_for<class Total>(GROUPS, [=](nd_item<1> item) {
           if (mended) Atomic<int>(*out) += in[item.get_global_id(0)];
           else *out += in[item.get_global_id(0)];
         });
       }},
      {"far-apart", [&] {
         const int period = MANY / (1 + broken);
         q.parallel_for<class Wrap>(nd_range<1>(MANY, WIDTH), [=](nd_item<1> item) { out[item.get_global_id(0) % period]++; });
       }},
      {"in-place", [&] {
         int *to = mended ? out : large;
         q.parallel_for<class Smooth>(range(MANY - 1), [=](id<1> at) { to[at] = large[at] + large[at + 1]; });
       }},
      {"early-return", [&] {
         const int count = COUNT - broken * 5;
         with_tile<class Leave>(q, WIDTH, [=](auto item, int own, auto tile) {
           if (item.get_global_id(0) >= count) return;
           tile[own] = own, group_barrier(item.get_group()), out[item.get_global_id(0)] = tile[0];
         });
       }},
      {"blank-local", [&] {
         with_tile<class Half>(q, WIDTH, [=](auto item, int own, auto tile) {
           if (own < WIDTH / (1 + broken)) tile[own] = own;
           group_barrier(item.get_group()), out[item.get_global_id(0)] = tile[WIDTH - 1 - own];
         });
       }},
      {"blank-edge", [&] {
         q.parallel_for<class Inner>(range(COUNT - broken), [=](id<1> at) { cells[at] = 1; });
         q.parallel_for<class All>(range(COUNT), [=](id<1> at) { out[at] = cells[at]; });
       }},
      {"wrong-fence", [&] {
         const auto space = broken ? access::fence_space::local_space : access::fence_space::global_space;
         q.parallel_for<class Fence>(GROUPS, [=](nd_item<1> item) {
           const int own = item.get_global_id(0);
           cells[own] = own, item.barrier(space), out[own] = cells[own ^ 16];
         });
       }},
      {"crash", [&] {
         const long far = long(broken) << 44;
         q.parallel_for<class Wild>(GROUPS, [=](nd_item<1> item) { out[item.get_global_id(0) + far] = 1; });
       }},
      {"fine-tree", [&] {
         with_tile<class Tree>(q, WIDTH, [=](auto item, int own, auto tile) {
           tile[own] = in[item.get_global_id(0)];
           for (int half = item.get_local_range(0) / 2; half > 0; half /= 2) {
             group_barrier(item.get_group());
             if (own < half) tile[own] += tile[own + half];
           }
           if (own == 0) out[item.get_group(0)] = tile[0];
         });
       }},
      {"fine-reduction", [&] {
         q.parallel_for<class Reduce>(range(MANY), reduction(out, plus<>()), [=](id<1> at, auto &sum) { sum += large[at] & 1; });
       }},
      {"fine-algorithm", [&] {
         q.parallel_for<class Scan>(GROUPS, [=](nd_item<1> item) {
           out[item.get_global_id(0)] = inclusive_scan_over_group(item.get_group(), in[item.get_global_id(0)], plus<>());
         });
       }},
      {"fine-lanes", [&] {
         with_tile<class Lanes>(q, WIDTH, [=](auto item, int own, auto tile) {
           tile[own] = own, group_barrier(item.get_sub_group()), out[item.get_global_id(0)] = tile[own ^ 1];
         });
       }},
      {"fine-last-group", [&] {
         *large = 0;
         q.parallel_for<class Last>(GROUPS, [=](nd_item<1> item) {
           if (item.get_local_id(0) != 0) return;
           out[1 + item.get_group(0)] = in[item.get_global_id(0)];
           if (Atomic<int, memory_order::acq_rel>(*large)++ == COUNT / WIDTH - 1) *out = out[1] + out[2];
         });
       }},
      {"fine-flag", [&] { q.parallel_for<class Flag>(range(MANY), [=](id<1> at) { if (large[at] < 0) *out = 1; }); }},
      {"fine-rows", [&] {
         const int width = 1000 + mended;
         q.parallel_for<class Rows>(range(1000 * width), [=](id<1> at) { out[at / width * 1024 + at % width + 3] += 1; });
       }},
      {"fine-backwards", [&] {
         int *end = in + COUNT;
         q.parallel_for<class Back>(range(COUNT), [=](id<1> at) { out[at] = end[-1 - long(at)]; });
       }},
  };
  cases.at(argv[1])();
  q.wait();
  free(cells, q), free(in, q), free(out, q), free(large, q);
}
