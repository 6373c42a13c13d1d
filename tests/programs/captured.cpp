// Launches that `--data` must capture. The first argument names the case, and the second may change it a little.
#include <sycl/sycl.hpp>

#include <cmath>
#include <cstdio>
#include <random>
#include <string>

namespace ext = sycl::ext::oneapi::experimental;
using sycl::id;

constexpr size_t N = 4096;
constexpr sycl::specialization_id<int> FACTOR{1};
ext::device_global<int[4]> in_usm;
ext::device_global<int, decltype(ext::properties{ext::device_image_scope})> in_image;

struct __attribute__((packed)) Link {
    char tag;
    Link *next;
    float *values;
};

struct View {
    int size;
    float *from_one;
};

float *floats(sycl::queue &queue, size_t count, sycl::usm::alloc kind = sycl::usm::alloc::device) {
    std::minstd_rand random(count);
    std::vector<float> values(count);
    for (float &it : values) it = std::uniform_real_distribution<float>(1, 2)(random);
    float *memory = sycl::malloc<float>(count, queue, kind);
    queue.copy(values.data(), memory, count).wait();
    return memory;
}

template <class T> T first(sycl::queue &queue, T *memory) {
    T value;
    queue.copy(memory, &value, 1).wait();
    return value;
}

void kinds(sycl::queue &queue) {
    float *a = floats(queue, N), *b = floats(queue, N, sycl::usm::alloc::shared), *c = floats(queue, N, sycl::usm::alloc::host);
    queue.parallel_for<class three_kinds>(N, [=](id<1> i) { a[i] += b[i] * c[i]; }).wait();
    b[7] = 40;
    View view{N, b - 1};
    queue.parallel_for<class in_struct>(N, [=](id<1> i) { a[i] += view.from_one[i % view.size + 1]; }).wait();

    Link *links[] = {sycl::malloc_shared<Link>(1, queue), sycl::malloc_shared<Link>(1, queue)}, *head = links[0];
    *links[0] = {'a', links[1], a};
    *links[1] = {'b', nullptr, c};
    queue.parallel_for<class in_memory>(N, [=](id<1> i) {
        for (Link *it = head; it; it = it->next) it->values[i] += it->tag;
    }).wait();

    std::vector<int> numbers(N, 3);
    {
        sycl::buffer<int> whole(numbers), sums(N / 64), part(whole, id<1>(N / 2), sycl::range<1>(N / 4));
        queue.submit([&](sycl::handler &handler) {
            sycl::accessor out(part, handler);
            handler.parallel_for<class sub_buffer>(N / 4, [=](id<1> i) { out[i] += i; });
        });
        queue.submit([&](sycl::handler &handler) {
            sycl::accessor in(whole, handler, sycl::read_only);
            sycl::accessor out(sums, handler, sycl::write_only);
            sycl::local_accessor<int> shared(64, handler);
            handler.parallel_for<class local_memory>(sycl::nd_range<1>(N, 64), [=](sycl::nd_item<1> item) {
                shared[item.get_local_id()] = in[item.get_global_id()];
                sycl::group_barrier(item.get_group());
                if (item.get_local_id(0) == 0) out[item.get_group(0)] = shared[5] + shared[63];
            });
        });
    }
    queue.submit([&](sycl::handler &handler) {
        handler.set_specialization_constant<FACTOR>(7);
        handler.parallel_for<class constant>(N, [=](id<1> i, sycl::kernel_handler it) { a[i] *= it.get_specialization_constant<FACTOR>(); });
    }).wait();

    int given[4] = {1, 2, 3, 4}, start = 5;
    queue.copy(given, in_usm).wait();
    queue.copy(&start, in_image).wait();
    for (int turn = 0; turn < 2; turn++) queue.single_task<class globals>([=] { a[0] += in_usm[2]++ + in_image.get()++; }).wait();

    std::vector<float> upload(N, 2);
    ext::command_graph graph(queue.get_context(), queue.get_device());
    graph.begin_recording(queue);
    queue.copy(upload.data(), b, N);
    queue.memset(c, 0, 64);
    queue.parallel_for<class node>(N, [=](id<1> i) { a[i] += b[i] + c[i]; });
    graph.end_recording();
    auto ready = graph.finalize();
    for (int turn = 0; turn < 2; turn++) queue.ext_oneapi_graph(ready).wait();
    printf("%g %d\n", first(queue, a), numbers[N / 2 + 1]);
}

void jacobi(sycl::queue &queue) {
    constexpr size_t SIDE = 512;
    float *from = floats(queue, SIDE * SIDE), *to = sycl::malloc_device<float>(SIDE * SIDE, queue);
    floats(queue, 4 << 20);  // Idle.
    for (int step = 0; step < 100; step++, std::swap(from, to))
        queue.parallel_for<class relax>(sycl::range<2>(SIDE - 2, SIDE - 2), [=](id<2> at) {
            size_t i = (at[0] + 1) * SIDE + at[1] + 1;
            to[i] = 0.25f * (from[i - 1] + from[i + 1] + from[i - SIDE] + from[i + SIDE]);
        });
    printf("%g\n", first(queue, from + SIDE * SIDE / 2 + 9));
}

// The tests build for NVIDIA's GPUs without its library of maths.
#ifdef __NVPTX__
float root_of(float x) { return x; }
float wave_of(float x) { return x; }
#else
float root_of(float x) { return sycl::sqrt(x); }
float wave_of(float x) { return sycl::sin(x) + sycl::exp(x); }
#endif

// Each launch takes the results of the one before.
void chain(sycl::queue &queue, float factor, float seed) {
    float *a = floats(queue, N), *b = sycl::malloc_device<float>(N, queue);
    queue.copy(&seed, a + 9, 1).wait();
    queue.parallel_for<class shift>(N, [=](id<1> i) { b[i] = a[i] - 1; });
    queue.parallel_for<class scale>(N, [=](id<1> i) { a[i] = b[i] * factor; });
    queue.parallel_for<class root>(N, [=](id<1> i) { b[i] = root_of(a[i]); });
    queue.parallel_for<class wave>(N, [=](id<1> i) { a[i] = wave_of(b[i]); });
    printf("%g\n", first(queue, a));
}

int main(int count, char **arguments) {
    std::string name = arguments[1];
    float number = count > 2 ? std::stof(arguments[2]) : 2;
    sycl::queue queue{sycl::property::queue::in_order{}};
    if (name == "kinds") kinds(queue);
    if (name == "jacobi") jacobi(queue);
    if (name == "factor") chain(queue, number, 1.5);
    if (name == "seed") chain(queue, 2, number);
    float *a = floats(queue, N, sycl::usm::alloc::shared);
    if (name == "host-nan") {
        a[11] = NAN;
        queue.parallel_for<class in_place>(N, [=](id<1> i) { a[i] *= 3; });
    } else if (name == "integers") {
        int *bits = sycl::malloc_shared<int>(N, queue);
        bits[3] = 0x7fc00000;
        queue.parallel_for<class flip>(N, [=](id<1> i) { bits[i] = bits[i] ? -bits[i] : 0x7fc00000, a[i] += 1; });
    } else if (name == "overrun") {
        int step = number;
        queue.parallel_for<class inside>(N, [=](id<1> i) { a[i] = 1; });
        queue.parallel_for<class outside>(N, [=](id<1> i) { a[int(i) + step] = 2; });
    } else if (name == "atomics") {
        float *values = floats(queue, 1 << 20);
        queue.parallel_for<class sum>(1 << 20, [=](id<1> i) {
            sycl::atomic_ref<float, sycl::memory_order::relaxed, sycl::memory_scope::device>(a[i % 64]) += values[i];
        });
        queue.parallel_for<class after>(N, [=](id<1> i) { a[i] += 1; });
    } else if (name == "slots") {
        // Each work-item takes the next free slot. The number says how many times N there are.
        size_t items = N * size_t(number);
        int *slots = sycl::malloc_device<int>(items, queue), *taken = sycl::malloc_shared<int>(1, queue);
        for (float turn : {2, 5}) {
            queue.memset(taken, 0, sizeof *taken);
            queue.parallel_for<class take>(items, [=](id<1> i) {
                slots[sycl::atomic_ref<int, sycl::memory_order::relaxed, sycl::memory_scope::device>(*taken)++] = (i + int(turn)) * 40503 % items;
            });
        }
        queue.parallel_for<class use_slots>(N, [=](id<1> i) { a[i] += slots[i]; });
    } else if (name == "offset") {
        ptrdiff_t apart = floats(queue, N) - a;
        queue.parallel_for<class by_offset>(N, [=](id<1> i) { a[i] += a[apart + ptrdiff_t(i)]; });
    } else if (name == "twice") {
        float *b = number == 1 ? a : floats(queue, N, sycl::usm::alloc::shared);
        queue.parallel_for<class both>(N, [=](id<1> i) { a[i] += 1, b[i] *= 2; });
    } else if (name == "heap") {
        float *heap = new float[N]();
        queue.parallel_for<class on_heap>(N, [=](id<1> i) { a[i] += 1, heap[i] = 1; });
        queue.parallel_for<class later>(N, [=](id<1> i) { a[i] += 2; });
    } else if (name == "crash") {
        size_t far = size_t(number) << 44;
        queue.parallel_for<class fine>(N, [=](id<1> i) { a[i] += 1; });
        queue.parallel_for<class wild>(N, [=](id<1> i) { a[i + far] = a[i]; });
    }
    queue.wait();
}
