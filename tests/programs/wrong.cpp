// `wrong CASE [mended]`: one mistake with memory, or its mended twin. A case that starts with `fine-` has no mistake.
#include <sycl/sycl.hpp>

#include <map>

using namespace sycl;
namespace experimental = ext::oneapi::experimental;
template <class T> using Atomic = atomic_ref<T, memory_order::relaxed, memory_scope::device>;

constexpr size_t N = 1024, BYTES = N * sizeof(float);
struct View {
  size_t count;
  float *data;
};
experimental::device_global<float[N], decltype(experimental::properties(experimental::device_image_scope))> table;

event make(queue &q, float *to, size_t count = N, std::vector<event> after = {}) {
  return q.parallel_for<class Make>(range(count), after, [=](id<1> i) { to[i] = i[0]; }); // line of make
}

event twice(queue &q, float *to, const float *from, std::vector<event> after = {}) {
  return q.parallel_for<class Twice>(range(N), after, [=](id<1> i) { to[i] = 2 * from[i]; }); // line of twice
}

event sum(queue &q, float *total, const float *from) {
  return q.parallel_for<class Sum>(range(N), [=](id<1> i) { Atomic<float>(*total) += from[i]; });
}

event clear(queue &q, View view) {
  return q.parallel_for<class Clear>(nd_range<1>(N, 64), [=](nd_item<1> item) {
    if (item.get_global_id(0) < view.count) view.data[item.get_global_id(0)] = 0;
  });
}

event stride(queue &q, float *to, size_t first) {
  return q.parallel_for<class Stride>(range(N / 2), [=](id<1> i) { to[2 * i[0] + first] = 1; });
}

int main(int argc, char **argv) {
  const bool mended = argc > 2;
  queue q;
  queue one(q.get_context(), q.get_device(), property::queue::in_order()), two(q.get_context(), q.get_device(), property::queue::in_order());
  float *a = malloc_device<float>(N, q), *b = malloc_device<float>(N, q), *c = malloc_device<float>(N, q);
  std::vector<float> host(N);
  const auto after = [&](event it) { return mended ? std::vector{it} : std::vector<event>(); };
  const std::map<std::string, std::function<void()>> cases = {
      {"kernels", [&] { twice(q, b, a, after(make(q, a))); }},
      {"download", [&] { q.memcpy(host.data(), a, BYTES, after(make(q, a))); }},
      {"overwrite", [&] { make(q, a).wait(), make(q, a, N, after(twice(q, b, a))); }},
      {"queues", [&] { twice(two, b, a, after(make(one, a))); }},
      {"host", [&] { make(q, a).wait(), q.memcpy(b, host.data(), BYTES, after(q.memcpy(host.data(), a, BYTES))); }},
      {"member", [&] {
         event cleared = clear(q, {N, a});
         twice(q, b, a, after(cleared));
       }},
      {"overlap", [&] { make(q, a, N / 2 + !mended), make(q, a + N / 2, N / 2); }},
      {"polled", [&] {
         event made = make(q, a);
         while (mended && made.get_info<info::event::command_execution_status>() != info::event_command_status::complete) q.ext_oneapi_prod();
         twice(q, b, a);
       }},
      {"graph", [&] {
         experimental::command_graph graph(q.get_context(), q.get_device());
         make(q, a).wait();
         graph.begin_recording(q), twice(q, b, a, after(make(q, a))), graph.end_recording();
         q.ext_oneapi_graph(graph.finalize()).wait();
       }},
      {"replay", [&] {
         experimental::command_graph graph(q.get_context(), q.get_device());
         graph.begin_recording(one), make(one, a), graph.end_recording();
         auto executable = graph.finalize();
         twice(two, b, a, after(one.ext_oneapi_graph(executable))), one.wait(), two.wait();
       }},
      {"global", [&] {
         event set = q.parallel_for<class set>(range(N), [=](id<1> i) { table[i[0]] = 1; });
         q.copy(table, host.data(), N, 0, after(set));
       }},
      {"no-upload", [&] { mended ? one.memcpy(a, host.data(), BYTES) : event(), twice(one, b, a); }},
      {"no-sizeof", [&] { one.memcpy(a, host.data(), mended ? BYTES : N), twice(one, b, a); }},
      {"no-zero", [&] { make(one, a), mended ? one.memset(b, 0, 4) : event(), sum(one, b, a); }},
      {"blank-buffer", [&] {
         buffer<float> blank{range(N)};
         if (mended) host_accessor(blank, write_only)[0] = 1;
         q.submit([&](handler &h) {
           accessor from(blank, h, read_only);
           h.single_task<class peek>([=] { *a = from[0]; });
         });
       }},
      {"heap", [&] { make(q, mended ? a : host.data()); }},
      {"null", [&] { make(q, mended ? a : malloc_device<float>(size_t(1) << 50, q)); }},
      {"wild", [&] { clear(q, {N, mended ? a : reinterpret_cast<float *>(0x40)}); }},
      {"freed-member", [&] {
         float *stale = malloc_device<float>(N, q);
         free(stale, q), clear(q, {0, mended ? a : stale});
       }},
      {"context", [&] {
         context other = mended ? q.get_context() : context(q.get_device());
         float *from = malloc_host<float>(N, other);
         q.memcpy(a, from, BYTES).wait(), free(from, other);
       }},
      {"fine-readers", [&] { make(q, a).wait(), twice(q, b, a), twice(q, c, a), q.memcpy(host.data(), a, BYTES); }},
      {"fine-strides", [&] { stride(q, a, 0), stride(q, a, 1); }},
      {"fine-guard", [&] { clear(q, {N / 2, a}), clear(q, {N / 2, a + N / 2}), clear(q, {0, nullptr}); }},
      {"fine-atomics", [&] { make(q, a), q.memset(b, 0, 4), q.wait(), sum(q, b, a), sum(q, b, a); }},
      {"fine-barrier", [&] { make(q, a), q.ext_oneapi_submit_barrier(), twice(q, b, a); }},
      {"fine-host-task", [&] {
         event made = make(two, a);
         twice(q, b, a, {q.submit([&](handler &h) { h.depends_on(made), h.host_task([] {}); })});
       }},
      {"fine-host-wrote", [&] {
         float *shared = malloc_shared<float>(N, q);
         std::fill_n(shared, N, 1), twice(q, b, shared).wait(), free(shared, q);
       }},
      {"fine-indirect", [&] {
         float **pointer = malloc_shared<float *>(1, q);
         *pointer = a;
         one.parallel_for<class indirect>(range(N), [=](id<1> i) { (*pointer)[i] = 1; });
         twice(one, b, a).wait(), free(pointer, q);
       }},
      {"fine-sub-buffers", [&] {
         buffer<float> whole{range(N)};
         for (size_t start : {size_t(0), N / 2}) {
           buffer<float> half(whole, id(start), range(N / 2));
           q.submit([&](handler &h) {
             accessor to(half, h, write_only, no_init);
             h.parallel_for<class halves>(range(N / 2), [=](id<1> i) { to[i] = 1; });
           });
         }
       }},
  };
  cases.at(argv[1])();
  q.wait(), one.wait(), two.wait();
  free(a, q), free(b, q), free(c, q);
}
