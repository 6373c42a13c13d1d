// `host CASE [mended]`: the host's own code uses memory before it has waited, or its mended twin. A case that starts with
// `fine-` has no mistake. A comment that names a case marks the statement at fault.
#include <sycl/sycl.hpp>

#include <csetjmp>
#include <csignal>
#include <future>
#include <map>
#include <numeric>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using namespace sycl;
using Flag = atomic_ref<int, memory_order::acq_rel, memory_scope::system>;

constexpr int FEW = 64, MANY = 1 << 20;
bool mended;
volatile long sink;
sigjmp_buf recovery;

void mend(event work) {
  if (mended) work.wait();
}

event number(queue &q, int *cells, int count) {
  return q.parallel_for<class Number>(count, [=](id<1> at) { cells[at] = at; }); // line of number
}

event add(queue &q, const int *from, int *to, int count) {
  return q.parallel_for<class Add>(count, [=](id<1> at) { to[at] = from[at] + 1; });
}

[[gnu::noinline]] void upload(queue &q, int *to) {
  int gain = 2;
  mend(q.copy(&gain, to, 1));
} // returned

struct Pair {
  int *from, *to;
};

int main(int argc, char **argv) {
  mended = argc > 2;
  queue q{property::queue::in_order()};
  int *few = malloc_shared<int>(FEW, q), *many = malloc_shared<int>(MANY, q), *pinned = malloc_host<int>(MANY, q);
  int *device = malloc_device<int>(MANY, q);
  std::iota(few, few + FEW, 0), std::iota(many, many + MANY, 0), std::iota(pinned, pinned + MANY, 0);
  std::vector<int> heap(MANY, 1);
  q.fill(device, 3, MANY).wait();
  const std::map<std::string, std::function<void()>> cases = {
      {"shared", [&] {
         mend(number(q, many, MANY));
         usleep(20000);
         sink = many[MANY / 3]; // shared
       }},
      {"pinned", [&] {
         mend(q.fill(pinned, 0, MANY));
         pinned[MANY - 1] = 1; // pinned
       }},
      {"late", [&] {
         for (int turn = 0; turn < 300; turn++) {
           event work = number(q, few, FEW);
           if (turn == 277) mend(work), sink = few[9]; // late
           work.wait();
         }
       }},
      {"last", [&] {
         event work;
         for (int turn = 0; turn < 20000; turn++) work = number(q, few, FEW);
         mend(work);
         sink = few[1]; // last
       }},
      {"after-neighbours", [&] {
         event work = number(q, few + FEW / 2, FEW / 2);
         for (int at = 0; at < FEW / 2; at++) sink = static_cast<volatile int *>(few)[at];
         mend(work);
         sink = few[FEW - 1]; // after-neighbours
       }},
      {"far-half", [&] {
         mend(number(q, many + MANY / 2, MANY / 2));
         for (int at = 0; at < MANY; at++) sink = static_cast<volatile int *>(many)[at]; // far-half
       }},
      {"copied-out", [&] {
         mend(number(q, few + 5, 1));
         std::memcpy(heap.data(), few, (FEW - mended) * sizeof(int)); // copied-out
       }},
      {"heap", [&] {
         mend(q.copy(device, heap.data(), MANY));
         usleep(20000);
         sink = heap[MANY / 2]; // heap
       }},
      {"heap-edge", [&] {
         mend(q.copy(device, heap.data(), MANY));
         sink = heap[0]; // heap-edge
       }},
      {"stack", [&] {
         int result = 0;
         mend(q.copy(device, &result, 1));
         sink = result; // stack
         q.wait();
       }},
      {"staging", [&] {
         mend(q.copy(pinned, device, FEW));
         pinned[7] = 0; // staging
       }},
      {"input", [&] {
         mend(add(q, few, device, FEW));
         few[3] = 0; // input
       }},
      {"table", [&] {
         Pair *pair = new (few) Pair{pinned, many};
         mend(q.parallel_for<class Table>(FEW, [=](id<1> at) { pair->to[at] = pair->from[at]; }));
         sink = many[2]; // table
       }},
      {"other-thread", [&] {
         mend(number(q, many, MANY));
         std::thread([&] { sink = many[5]; }).join(); // other-thread
       }},
      {"written-out", [&] {
         mend(number(q, few, FEW));
         sink = write(fileno(tmpfile()), few, FEW); // written-out
       }},
      {"freed", [&] {
         int *block = static_cast<int *>(calloc(FEW, sizeof(int)));
         mend(q.copy(block, device, FEW));
         free(block); // freed
       }},
      {"returned", [&] {
         upload(q, device);
         q.wait();
       }},
      {"buffer", [&] {
         int *block = static_cast<int *>(aligned_alloc(4096, 8192));
         buffer<int> cells(block, range(FEW), property::buffer::use_host_ptr());
         cells.set_write_back(false);
         mend(q.submit([&](handler &h) { h.parallel_for<class Own>(FEW, [all = accessor(cells, h, read_only), device](id<1> at) { device[at] = all[at]; }); }));
         free(block); // buffer
       }},
      {"long", [&] {
         mend(q.single_task<class Long>([=] {
           for (volatile long turn = 0; turn < few[1] * 2000000000L;) turn = turn + 1;
           many[0] = 1;
         }));
         sink = many[0]; // long
         _exit(0);
       }},
      {"crash", [&] {
         q.copy(device, heap.data(), MANY), q.copy(device, pinned, MANY);
         sink = *reinterpret_cast<volatile int *>(argc * 8L); // crash
       }},
      {"fine-other-bytes", [&] {
         q.parallel_for<class Even>(FEW / 2, [=](id<1> at) { few[2 * at] = 0; }), number(q, many, MANY / 2);
         for (int at = 1; at < FEW; at += 2) few[at]++;
         sink = std::accumulate(many + MANY / 2, many + MANY, 0L);
       }},
      {"fine-neighbours", [&] {
         struct { char text[7] = "before"; int result[40]; int other = 0; } frame;
         auto block = std::make_unique<decltype(frame)>();
         q.copy(device, frame.result, 40), q.copy(device, block->result, 40);
         for (auto *own : {&frame, block.get()}) sink = own->other++ + strlen(static_cast<char *volatile>(own->text));
         q.wait();
       }},
      {"fine-inputs", [&] {
         add(q, many, device, MANY), q.copy(heap.data(), device, MANY);
         sink = std::accumulate(many, many + MANY, 0L) + std::accumulate(heap.begin(), heap.end(), 0L);
         // By now it is keys that close the pages, where there are any.
         for (int turn = 0; turn < 8000; turn++) add(q, turn % 2 ? few : pinned, device, FEW).wait();
         add(q, many, device, FEW), add(q, many, device, FEW), add(q, many, device, FEW);
         const int file = fileno(tmpfile());
         few[1] = many[7], pinned[2] = many[MANY - 1];
         printf("%zd %zd %zd\n", write(file, few, 8), write(file, many + 5000, 8), pread(file, pinned + 9000, 16, 0));
       }},
      {"fine-polled", [&] {
         event work = number(q, many, MANY);
         while (work.get_info<info::event::command_execution_status>() != info::event_command_status::complete) {}
         sink = many[1];
       }},
      {"fine-host-task", [&] {
         std::promise<void> done;
         number(q, many, MANY);
         q.submit([&](handler &h) { h.host_task([&] { many[1]++, done.set_value(); }); });
         done.get_future().wait(), sink = many[2];
       }},
      {"fine-other-waits", [&] {
         std::thread([work = number(q, many, MANY)]() mutable { work.wait(); }).join();
         sink = many[1];
       }},
      {"fine-flags", [&] {
         few[0] = few[1] = 0;
         q.single_task<class Talk>([=] {
           while (Flag(few[0]).load() == 0) {}
           many[1] = many[0] + 1, Flag(few[1]).store(1);
         });
         many[0] = 41, __atomic_store_n(few, 1, __ATOMIC_RELEASE);
         while (__atomic_load_n(few + 1, __ATOMIC_ACQUIRE) == 0) {}
         printf("%d\n", many[1]);
       }},
      {"fine-system-calls", [&] {
         const int file = fileno(tmpfile());
         int ends[2];
         sink = ::pipe(ends);
         // It is inside its call before the launch, and blocks all signals.
         std::thread reader([&] {
           sigset_t all;
           sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, nullptr);
           printf("%zd %d\n", read(ends[0], pinned + MANY - 8, 4), many[MANY / 2]);
         });
         usleep(20000), add(q, many, pinned, FEW);
         iovec part = {many + 9000, 100};
         FILE *stream = fdopen(file, "w+");
         printf("%zd %zd", write(file, many, 5000), writev(file, &part, 1));
         printf(" %zd %zu\n", pread(file, many + 50000, 5100, 0), fwrite(many + 90000, 4, 20000, stream));
         sink = write(ends[1], many + 70000, 4), reader.join();
         if (fork() == 0) _exit(many[200000] == 200000 && write(file, pinned, 8) == 8);
         int status;
         wait(&status), printf("%d\n", status);
       }},
      {"fine-own-handler", [&] {
         char *guard = static_cast<char *>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
         static int faults;
         void (*handler)(int) = [](int) { faults++, siglongjmp(recovery, 1); };
         add(q, many, device, MANY);
         signal(SIGSEGV, handler);
         sink = many[1];
         if (sigsetjmp(recovery, 1) == 0) *static_cast<volatile char *>(guard) = 1;
         printf("%d %d %d\n", many[MANY / 2], faults, signal(SIGSEGV, SIG_DFL) == handler);
       }},
      {"fine-allocations", [&] {
         for (size_t alignment : {0, 64, 128}) {
           void *block = aligned_alloc_shared(alignment, 100, q);
           printf("%d %d\n", alignment == 0 || uintptr_t(block) % alignment == 0, int(get_pointer_type(block, q.get_context())));
           free(block, q);
         }
       }},
  };
  cases.at(argv[1])();
  q.wait();
  free(few, q), free(many, q), free(pinned, q), free(device, q);
}
