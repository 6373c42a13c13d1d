// `subtle CASE`: work whose accesses or order are easy to misjudge. A case that starts with `fine-` has no mistake.
#include <sycl/sycl.hpp>

#include <map>
#include <numeric>

using namespace sycl;
namespace experimental = ext::oneapi::experimental;

constexpr size_t COUNT = 512;
const nd_range<1> GROUPS(COUNT, 32);
experimental::device_global<int, decltype(experimental::properties(experimental::device_image_scope))> counter;
experimental::device_global<float[COUNT]> kept;

auto decorated(float *address) {
  return address_space_cast<access::address_space::global_space, access::decorated::yes>(address);
}

void number(queue q, float *to) {
  q.parallel_for<class Number>(GROUPS, [=](nd_item<1> item) { to[item.get_global_id(0)] = item.get_global_id(0); });
}

void through(queue q, float **table, event after = {}) {
  q.parallel_for<class Through>(GROUPS, after, [=](nd_item<1> item) { table[1][item.get_global_id(0)] = table[0][0]; });
}

int main(int, char **argv) {
  queue q, other(context(q.get_device()), q.get_device());
  float *in = malloc_shared<float>(COUNT, q), *out = malloc_shared<float>(COUNT, q), peeked;
  int *indices = malloc_shared<int>(COUNT, q);
  float **table = malloc_shared<float *>(2, q), **uploaded = malloc_device<float *>(2, q);
  std::fill_n(in, COUNT, 2.5), std::iota(indices, indices + COUNT, 0);
  const auto peek = [&] { q.memcpy(&peeked, out + 3, sizeof peeked); };
  const std::map<std::string, std::function<void()>> cases = {
      {"built-in", [&] {
         q.parallel_for<class Split>(GROUPS, [=](nd_item<1> item) {
           size_t at = item.get_global_id(0);
           in[at] = fract(in[at], decorated(out + at));
         });
         peek();
       }},
      {"block-store", [&] {
         q.parallel_for<class Block>(GROUPS, [=](nd_item<1> item) [[sycl::reqd_sub_group_size(8)]] {
           sub_group lanes = item.get_sub_group();
           lanes.store(decorated(out + item.get_global_id(0) - lanes.get_local_linear_id()), 1.f);
         });
         peek();
       }},
      {"bfloat16", [&] {
         auto *narrow = reinterpret_cast<ext::oneapi::bfloat16 *>(out);
         q.parallel_for<class Widen>(GROUPS, [=](nd_item<1> item) { in[item.get_global_id(0)] = narrow[item.get_global_id(0)]; });
         q.memset(narrow, 0, 2 * COUNT);
       }},
      {"shared-table", [&] { table[0] = in, table[1] = out, through(q, table), peek(); }},
      {"device-table", [&] {
         float *both[] = {in, out};
         through(q, uploaded, q.copy(both, uploaded, 2)), peek(), q.wait();
       }},
      {"fine-changed-table", [&] {
         table[0] = table[1] = out;
         event changed = q.single_task<class Change>([=] { table[0] = table[1] = in; });
         through(q, table, changed), peek();
       }},
      {"hierarchy", [&] {
         q.submit([&](handler &h) {
           h.parallel_for_work_group<class Nested>(GROUPS.get_group_range(), GROUPS.get_local_range(), [=](group<1> all) {
             all.parallel_for_work_item([&](h_item<1> item) { out[item.get_global_id(0)] = in[item.get_global_id(0)]; });
           });
         });
         peek();
       }},
      {"global-in-usm", [&] {
         q.parallel_for<class Keep>(GROUPS, [=](nd_item<1> item) { kept[item.get_global_id(0)] = 1; });
         q.memcpy(&peeked, kept, sizeof peeked, sizeof peeked);
       }},
      {"dropped-queue", [&] { number(queue(q.get_context(), q.get_device()), out), peek(); }},
      {"fine-lanes", [&] {
         for (float *to : {in, out})
           q.parallel_for<class Lanes>(GROUPS, [=](nd_item<1> item) [[sycl::reqd_sub_group_size(8)]] {
             if (item.get_sub_group().get_max_local_range()[0] == 8) to[item.get_global_id(0)] = 0;
             else *indices = -1;
           });
       }},
      {"fine-contexts", [&] {
         for (queue each : {q, other}) each.single_task<class Reset>([] { counter = 0; });
       }},
      {"fine-plain", [&] { number(q, in), number(q, out); }},
      {"fine-gather", [&] {
         number(q, in), q.wait();
         q.parallel_for<class Gather>(GROUPS, [=](nd_item<1> item) { out[item.get_global_id(0)] = in[indices[item.get_global_id(0)]]; });
       }},
  };
  cases.at(argv[1])();
  q.wait(), other.wait();
  // Nothing can wait for the queue that was dropped, so its memory stays.
  if (argv[1] != std::string("dropped-queue")) free(in, q), free(out, q), free(indices, q), free(table, q), free(uploaded, q);
}
