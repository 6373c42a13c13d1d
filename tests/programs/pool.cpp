// `pool CASE`: work on the blocks of a pool. A case that starts with `fine-` has no mistake that urscope can know of.
#include "../../include/urscope.h"
#include <sycl/sycl.hpp>

#include <map>

using namespace sycl;
constexpr int COUNT = 100, BYTES = COUNT * sizeof(float);

int main(int, char **argv) {
  queue q{property::queue::in_order()};
  float *pool = malloc_device<float>(4 * COUNT, q), *first = pool, *second = pool + COUNT;
  urscope_block_alloc(first, BYTES, "first"), urscope_block_alloc(second, BYTES, nullptr);
  // It writes so many elements, from an offset on.
  const auto clear = [&](float *cells, long offset, size_t count) {
    q.parallel_for<class Clear>(nd_range<1>(count, 1), [=](nd_item<1> item) { cells[offset + item.get_global_id(0)] = 0; });
  };
  const std::map<std::string, std::function<void()>> cases = {
      {"past-end", [&] { clear(first, 0, COUNT + 1); }},
      {"before-start", [&] { clear(second, -1, COUNT); }},
      {"all-past-end", [&] { clear(second, COUNT, 1); }},
      {"long-fill", [&] { q.memset(first + 1, 0, BYTES); }},
      {"freed-kernel", [&] { urscope_block_free(first), clear(first, 0, COUNT); }},
      {"freed-copy", [&] { clear(second, 0, COUNT), urscope_block_free(second), q.memcpy(first, second, BYTES); }},
      {"fine-whole", [&] { clear(first, 0, COUNT), q.memcpy(second, first, BYTES), urscope_block_free(first); }},
      {"fine-pool-cleared", [&] { q.memset(pool, 0, 4 * BYTES); }},
      {"fine-from-pool", [&] { clear(pool, COUNT, COUNT); }},
      {"fine-from-end", [&] { urscope_block_free(second), clear(first + COUNT, -COUNT, COUNT); }},
      {"fine-from-one", [&] { clear(second - 1, 1, COUNT); }},
      {"fine-empty", [&] { urscope_block_alloc(first, 0, "none"), urscope_block_free(first), clear(first, 0, COUNT); }},
      {"fine-joined", [&] {
         urscope_block_free(first), urscope_block_free(second), urscope_block_alloc(first, 2 * BYTES, "both");
         clear(first, 0, 2 * COUNT), clear(second, 0, COUNT);
       }},
      {"fine-paused", [&] {
         urscope_block_free(first), urscope_pause(), urscope_block_alloc(first, BYTES, "unseen"), urscope_resume();
         clear(first, 0, COUNT);
       }},
      {"fine-new-pool", [&] {
         free(pool, q), pool = malloc_device<float>(4 * COUNT, q);
         clear(pool, 0, 4 * COUNT);
       }},
  };
  cases.at(argv[1])();
  q.wait();
  free(pool, q);
}
