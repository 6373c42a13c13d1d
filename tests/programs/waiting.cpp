// A SYCL program that is stuck above UR until its stdin is closed. The tests find its lines by their comments.
#include "kernels.hpp"

#include <cstdio>
#include <optional>
#include <string>
#include <thread>

int main(int, char **argv) {
  const std::string how = argv[1];
  sycl::queue queue{sycl::cpu_selector_v};
  Kernels kernels(queue);
  const sycl::kernel first = kernels["first"];
  sycl::buffer<int> buffer(2);
  auto on_buffer = [&](sycl::handler &handler) {
    handler.set_args(sycl::accessor(buffer, handler));
    handler.parallel_for(sycl::range<1>(1), first);
  };
  auto await_stdin = [] { std::puts("started"), std::fflush(stdout), std::getchar(); };

  // All of this runs.
  int *data = sycl::malloc_shared<int>(2, queue);
  for (int round = 0; round < 3; round++) {
    queue.memset(data, 0, 8).wait();
    launch(queue, first, 1, data);
    queue.submit(on_buffer);
    queue.submit([](sycl::handler &handler) { handler.host_task([] {}); });
    queue.ext_oneapi_submit_barrier();
    queue.wait();
    sycl::host_accessor{buffer};
  }

  if (how == "task" || how == "accessor") {
    queue.submit([&](sycl::handler &handler) { // task
      sycl::accessor used(buffer, handler);
      handler.host_task([=] { (void)used, await_stdin(); });
    });
    if (how == "task") queue.wait();                     // wait for the task
    if (how == "accessor") sycl::host_accessor{buffer}; // accessor
    return 0;
  }
  std::optional<sycl::host_accessor<int>> held(std::in_place, buffer);
  std::thread releaser([&] { await_stdin(), held.reset(); });
  sycl::event event = queue.submit(on_buffer); // blocked
  if (how == "queue") queue.wait();            // queue
  if (how == "event") event.wait();            // event
  releaser.join();
}
