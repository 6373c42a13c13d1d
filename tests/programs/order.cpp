// A kernel fills memory that a copy then reads. The argument says what orders them.
#include "kernels.hpp"

#include <string>

int main(int, char **argv) {
  const std::string how = argv[1];
  sycl::property_list in_order{sycl::property::queue::in_order()};
  sycl::property_list urgent{sycl::ext::oneapi::property::queue::priority_high()};
  sycl::queue queue{sycl::cpu_selector_v, how == "in-order" ? in_order : how == "urgent" ? urgent : sycl::property_list{}};
  Kernels kernels(queue);
  int *data = sycl::malloc_device<int>(8, queue), *spare = data + 4, *flag = sycl::malloc_host<int>(1, queue), host[4];
  const sycl::kernel await = kernels["await"], plain = kernels["plain"];

  // The kernel cannot end before the flag is set, so SYCL cannot drop its event.
  *flag = how == "wait";
  sycl::event held = launch(queue, await, 1, flag);
  sycl::event made = queue.submit([&](sycl::handler &handler) {
    handler.depends_on(held);
    handler.set_args(data);
    handler.parallel_for(sycl::range<1>(1), plain);
  });
  if (how == "wait") made.wait();
  if (how == "event" || how == "urgent") queue.memcpy(host, data, sizeof host, made);
  else if (how != "quick-task" && how != "slow-task") queue.memcpy(host, data, sizeof host);
  else {
    // SYCL holds the copy back until the task has ended. If that is later, the task's thread submits it.
    sycl::event task = queue.submit([&](sycl::handler &handler) {
      if (how == "slow-task") handler.depends_on(held);
      handler.host_task([] {});
    });
    if (how == "quick-task") task.wait();
    queue.memcpy(host, data, sizeof host, {made, task});
  }
  queue.memset(spare, 0, 4);
  *static_cast<volatile int *>(flag) = 1;
  queue.wait();
  sycl::free(data, queue);
  sycl::free(flag, queue);
}
