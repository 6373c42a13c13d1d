/* urscope's C API, for C99 and C++.
 *
 * There is no library to link: each function looks for the layer in the running process, and does nothing when the
 * program is not being traced. Before glibc 2.34, link with -ldl. Any thread may call any function, though not from a
 * signal handler.
 */
#ifndef URSCOPE_H
#define URSCOPE_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A program built with this header works with every layer of this version or a later one. */
#define URSCOPE_API_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions may add kinds. */
enum urscope_kind {
    URSCOPE_CALL = 0,
    URSCOPE_KERNEL = 1,
    URSCOPE_COPY = 2,
    URSCOPE_FILL = 3,
    URSCOPE_GRAPH = 4,
    URSCOPE_RANGE = 5,
    URSCOPE_MARK = 6,
    URSCOPE_PREFETCH = 7,
    URSCOPE_MAP = 8,
    URSCOPE_UNMAP = 9,
    URSCOPE_NATIVE = 10
};

/* Fields that do not apply to a kind are zero. */
typedef struct urscope_event {
    uint32_t size;        /* of this struct in the layer's version, which only adds to its end */
    uint32_t kind;        /* a urscope_kind */
    const char *name;     /* UTF-8, valid until the visitor returns */
    uint64_t start_ns;    /* Unix time */
    uint64_t end_ns;
    uint64_t call;        /* a call's id; for device work, the id of the call that submitted it */
    uint64_t correlation; /* the innermost id that was pushed around that call */
    uint64_t bytes;       /* copied, filled, prefetched or mapped */
    uint32_t tid;         /* the kernel's id of the thread */
    uint32_t result;      /* a call's ur_result_t */
    uint32_t device;      /* N of device#N and queue#N, as `urscope print` shows them */
    uint32_t queue;
    uint64_t weight;      /* with `--device sampled`, how many launches device work stands for; look at `size` first */
} urscope_event;

/* Returns zero to go on. */
typedef int (*urscope_visitor)(const urscope_event *event, void *data);

/* What the layer's one export, `urscope_get_api(version)`, returns. Later versions only add to its end. */
typedef struct urscope_api {
    uint32_t version;
    int (*set_paused)(int paused);
    void (*range_push)(const char *name);
    void (*range_pop)(void);
    void (*mark)(const char *name);
    void (*correlation_push)(uint64_t id);
    void (*correlation_pop)(void);
    int64_t (*collect)(uint64_t from_ns, uint64_t to_ns, urscope_visitor visit, void *data);
    /* From version 2 on. */
    void (*block_alloc)(const void *pointer, size_t size, const char *name);
    void (*block_free)(const void *pointer);
} urscope_api;

/* The layer's functions, or null when the program is not being traced. */
static inline const urscope_api *urscope_find(void) {
    static const urscope_api *(*get_api)(uint32_t);
    static int searched;
    const urscope_api *(*found)(uint32_t);
    if (!__atomic_load_n(&searched, __ATOMIC_ACQUIRE)) {
        /* Null is RTLD_DEFAULT, whose name would take _GNU_SOURCE. */
        void *symbol = dlsym(NULL, "urscope_get_api");
        if (!symbol) (void)dlerror();
        memcpy(&found, &symbol, sizeof found);
        __atomic_store_n(&get_api, found, __ATOMIC_RELAXED);
        __atomic_store_n(&searched, 1, __ATOMIC_RELEASE);
    }
    found = __atomic_load_n(&get_api, __ATOMIC_RELAXED);
    return found ? found(URSCOPE_API_VERSION) : NULL;
}

static inline int urscope_is_tracing(void) { return urscope_find() != NULL; }

/* Stops or starts recording on every thread. Returns whether it was paused before. Pauses do not nest. */
static inline int urscope_set_paused(int paused) {
    const urscope_api *api = urscope_find();
    return api ? api->set_paused(paused) : 0;
}

static inline void urscope_pause(void) { urscope_set_paused(1); }

static inline void urscope_resume(void) { urscope_set_paused(0); }

/* Opens a range on this thread. The name is copied, up to 1,024 characters. Ranges are recorded 256 deep. */
static inline void urscope_range_push(const char *name) {
    const urscope_api *api = urscope_find();
    if (api) api->range_push(name);
}

/* Closes this thread's innermost range, if it has one. */
static inline void urscope_range_pop(void) {
    const urscope_api *api = urscope_find();
    if (api) api->range_pop();
}

/* Names this instant. */
static inline void urscope_mark(const char *name) {
    const urscope_api *api = urscope_find();
    if (api) api->mark(name);
}

/* Until the matching pop, this thread's calls and the device work that they submit carry `id`. */
static inline void urscope_correlation_push(uint64_t id) {
    const urscope_api *api = urscope_find();
    if (api) api->correlation_push(id);
}

static inline void urscope_correlation_pop(void) {
    const urscope_api *api = urscope_find();
    if (api) api->correlation_pop();
}

/* Says that the program's own pool has handed out these bytes of a USM allocation, so that `urscope check` holds kernels,
 * copies and fills to them. It takes the place of each block that it overlaps. The name is copied, and may be null. */
static inline void urscope_block_alloc(const void *pointer, size_t size, const char *name) {
    const urscope_api *api = urscope_find();
    if (api && api->version >= 2) api->block_alloc(pointer, size, name);
}

/* Says that the block that starts here goes back to its pool. Call it before the pool can hand the bytes out again. */
static inline void urscope_block_free(const void *pointer) {
    const urscope_api *api = urscope_find();
    if (api && api->version >= 2) api->block_free(pointer);
}

/* Visits this process's finished events that began between two Unix times, in order. Zero leaves either end open.
 * It waits for no device, and removes nothing from the recording.
 * Returns how many were visited, or -1 if the process has no recording to read. */
static inline int64_t urscope_collect(uint64_t from_ns, uint64_t to_ns, urscope_visitor visit, void *data) {
    const urscope_api *api = urscope_find();
    return api ? api->collect(from_ns, to_ns, visit, data) : -1;
}

#ifdef __cplusplus
}

namespace urscope {

/* A range that lasts as long as this object. */
class Range {
  public:
    explicit Range(const char *name) { urscope_range_push(name); }
    ~Range() { urscope_range_pop(); }
    Range(const Range &) = delete;
    Range &operator=(const Range &) = delete;
};

} // namespace urscope
#endif

#endif
