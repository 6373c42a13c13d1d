// A library with kernels, which plugin_host.c loads. Its argument is the value of a specialization constant.
#include <sycl/sycl.hpp>

#include <cstdio>

struct Shape {
  char tag;
  double weight;
  short step;
};

constexpr sycl::specialization_id<Shape> SHAPE{Shape{1, 0.5, 2}};
constexpr sycl::specialization_id<int> FACTOR{1};

// With -fsycl-allow-device-image-dependencies it has an image of its own, which SYCL links at run time.
SYCL_EXTERNAL __attribute__((noinline)) float halved(float value) { return value / 2; }

extern "C" void run(int factor) {
  sycl::queue queue{sycl::property::queue::in_order{}};
  float *data = sycl::malloc_shared<float>(64, queue);
  queue.parallel_for<class start>(64, [=](sycl::id<1> i) { data[i] = i; });
  queue.submit([&](sycl::handler &handler) {
    handler.set_specialization_constant<SHAPE>({1, 0.25, 3});
    handler.set_specialization_constant<FACTOR>(factor);
    handler.parallel_for<class scale>(64, [=](sycl::id<1> i, sycl::kernel_handler constants) {
      Shape shape = constants.get_specialization_constant<SHAPE>();
      data[i] = data[i] * constants.get_specialization_constant<FACTOR>() + shape.tag + shape.weight * shape.step;
    });
  });
  queue.parallel_for<class linked>(64, [=](sycl::id<1> i) { data[i] = halved(data[i]); }).wait();
  std::printf("%g\n", data[2]);
  sycl::free(data, queue);
}
