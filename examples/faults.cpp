// The manual's examples: a function that is slow, one that is wrong and one that is stuck. The argument names one.
//   icpx -fsycl -O2 -g examples/faults.cpp -o app
#include <sycl/sycl.hpp>

#include <cstdio>
#include <string>
#include <vector>

void slow(sycl::queue &queue) {
  std::vector<float> host(1 << 22, 100);
  const size_t bytes = host.size() * sizeof(float);
  float *heat = sycl::malloc_device<float>(host.size(), queue);
  for (int step = 0; step < 300; step++) {
    queue.memcpy(heat, host.data(), bytes).wait();
    queue.parallel_for<class cool>(host.size(), [=](sycl::id<1> i) { heat[i] *= 0.99f; }).wait();
    queue.memcpy(host.data(), heat, bytes).wait();
  }
  sycl::free(heat, queue);
}

void wrong(sycl::queue &queue) {
  float *height = sycl::malloc_device<float>(256, queue), *slope = sycl::malloc_device<float>(256, queue);
  queue.fill(height, 1.0f, 256).wait();
  queue.parallel_for<class derive>(256, [=](sycl::id<1> i) { slope[i] = height[i + 1] - height[i]; });
  float result[256];
  queue.memcpy(result, slope, sizeof result);
  queue.wait();
  sycl::free(height, queue);
  sycl::free(slope, queue);
}

void stuck(sycl::queue &queue) {
  float *clock = sycl::malloc_shared<float>(1, queue);
  *clock = 0;
  sycl::event advanced = queue.single_task<class advance>([=] {
    while (*clock != 1) *clock += 0.3f;
  });
  queue.single_task<class reset>(advanced, [=] { *clock = 0; });
  queue.wait();
  sycl::free(clock, queue);
}

int main(int count, char **arguments) {
  const std::string name = count == 2 ? arguments[1] : "";
  const auto example = name == "slow" ? slow : name == "wrong" ? wrong : name == "stuck" ? stuck : nullptr;
  if (!example) {
    std::fprintf(stderr, "usage: %s slow|wrong|stuck\n", arguments[0]);
    return 2;
  }
  sycl::queue queue;
  example(queue);
}
