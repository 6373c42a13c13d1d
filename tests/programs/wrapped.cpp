// A program that does everything through wrappers and helpers. The tests find its lines by their comments.
#include <sycl/sycl.hpp>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace app {
template <class Body> void forall(sycl::queue &queue, size_t count, Body body) {
  sycl::event done = queue.parallel_for(sycl::nd_range<1>(count, 16), [=](sycl::nd_item<1> item) {
    body(item.get_global_id(0));
  });
  done.wait();
}

template <class Element> Element *array(sycl::queue &queue, size_t count) {
  return sycl::malloc_shared<Element>(count, queue); // helper
}
} // namespace app

struct Halve {
  float *data;
  void operator()(size_t at) const { data[at] /= 2; } // functor
};

template <class Element> class typed;

template <class Element> void launch_typed(sycl::queue &queue, float *data) {
  queue.single_task<typed<Element>>([=] { *data = sizeof(Element); }).wait(); // typed
}

static void advect(sycl::queue &queue, float *data, int *cells) {
  const auto clear = [=](size_t at) { cells[at] = 0; };         // written early
  app::forall(queue, 64, [=](size_t at) { data[at] = at; });    // first kernel
  app::forall(queue, 64, clear);                                // launched late
  app::forall(queue, 64, Halve{data});                          // functor's launch
}

static void kernels(sycl::queue &queue) {
  float *data = app::array<float>(queue, 640); // first array
  int *cells = app::array<int>(queue, 64);     // second array
  advect(queue, data, cells);
  launch_typed<unsigned long long>(queue, data);
  launch_typed<sycl::half>(queue, data);
  sycl::free(data, queue);
  sycl::free(cells, queue);
}

static void loop(sycl::queue &queue) {
  float *data = sycl::malloc_device<float>(64, queue), host[64] = {};
  queue.copy(host, data, 64).wait();
  app::forall(queue, 64, Halve{data});
  for (int round = 0; round < 2000; round++) {
    app::forall(queue, 64, Halve{data}); // hot launch
    queue.copy(data, host, 1).wait();    // hot copy
    queue.copy(data, host + 1, 1).wait();
  }
  sycl::free(data, queue);
}

static void reductions(sycl::queue &queue) {
  float *sum = sycl::malloc_shared<float>(1, queue);
  for (int round = 0; round < 400; round++) {
    const auto total = sycl::reduction(sum, 0.f, sycl::plus<>(), sycl::property::reduction::initialize_to_identity());
    queue.parallel_for(sycl::range<1>(4096), total, [=](sycl::id<1> at, auto &part) { part += at[0]; }); // reduction
    queue.wait();
  }
  sycl::free(sum, queue);
}

[[gnu::noinline]] void with_vector(sycl::queue &queue, const std::vector<int> &sizes) {
  queue.memset(sycl::malloc_device<char>(sizes.size(), queue), 0, 1).wait(); // vector's leak
}

template <class Element> [[gnu::noinline]] sycl::event returns_event(sycl::queue &queue) {
  return queue.memset(sycl::malloc_device<Element>(400, queue), 0, 1); // event's leak
}

template <int Size> [[gnu::noinline]] void instance(sycl::queue &queue) {
  queue.memset(sycl::malloc_device<char>(1000 + Size, queue), 0, 1).wait(); // instances' leak
}

template <int... Sizes> void instances(sycl::queue &queue, std::integer_sequence<int, Sizes...>) {
  (instance<Sizes>(queue), ...);
}

static void leaks(sycl::queue &queue) {
  with_vector(queue, std::vector<int>(200));
  returns_event<char>(queue).wait();
  instances(queue, std::make_integer_sequence<int, 23>());
  instance<23>(queue);
  instance<24>(queue);
  app::array<float>(queue, 10); // first helper's leak
  app::array<float>(queue, 20); // second helper's leak
}

static void statics(sycl::queue &queue) {
  static float *volatile scratch = sycl::malloc_device<float>(100, queue);
  static std::vector<float *> spare;
  spare.reserve(100);
  static auto *volatile pool = new std::map<int, float *>;
  for (int size = 1; size <= 100; size++) {
    spare.push_back(sycl::malloc_device<float>(size, queue));
    (*pool)[size] = sycl::malloc_device<float>(size, queue);
  }
  struct Link {
    Link *next;
    float *data, *unused;
  };
  static Link *volatile chain = new Link{nullptr, sycl::malloc_device<float>(250, queue), nullptr};
  for (int link = 0; link < 10; link++) chain = new Link{chain, nullptr, nullptr};
  // It leads to the driver, which knows every allocation.
  static auto *volatile kept = new sycl::queue(queue);
  kept->memset(sycl::malloc_device<char>(777, queue), 0, 1).wait(); // lost
}

int main(int, char **argv) {
  sycl::queue queue;
  const std::string what = argv[1];
  if (what == "kernels") kernels(queue);
  if (what == "loop") loop(queue);
  if (what == "reductions") reductions(queue);
  if (what == "leaks") leaks(queue);
  if (what == "statics") statics(queue);
}
