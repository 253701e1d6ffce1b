/* Samples what a program allocates, in three steps of rising cost. Every call counts bytes down. A
 * few thousand blocks a second at most are kept in a table. perfrig hears only of those that raise
 * the peak or live long, and gets one stack for each call path. */
#include "timers.h"

#define THREADS_OWN __thread __attribute__((tls_model("initial-exec")))

/* src/preload/timers/heap.rs has the other side of these three. */
enum allocator { C_LIBRARY, JEMALLOC, TCMALLOC, MIMALLOC, OTHER_LIBRARY, LINKED };
enum change { ALLOCATED = 1, MAPPED, FREED, ALLOCATED_IN_ALL, MAPPED_IN_ALL, ALLOCATOR, LOST };

struct event {
    uint32_t change, path;
    uint64_t address, size;
    uint64_t weight; /* the bytes that a sampled block stands for */
};

/* heap_calls.c */

/* Sizes with the same highest bit have one countdown, so that a flood of one size hides no other.
 * The small ones share theirs, which is quicker. */
#define SIZE_CLASSES 64
#define SMALL_CLASS 9
extern THREADS_OWN uint64_t bytes_left[SIZE_CLASSES];
/* A bit for each kind of address that a sampled block has. It is small, so that it stays in the cache. */
#define ADDRESS_KINDS (1 << 16)
extern uint64_t sampled_kinds[ADDRESS_KINDS / 64];

static inline unsigned class_of(size_t size) { return 63 ^ __builtin_clzl(size | 1 << SMALL_CLASS); }
static inline unsigned kind_of(uintptr_t address) { return (address >> 4) % ADDRESS_KINDS; }

static inline int may_be_sampled(uintptr_t address)
{
    return __builtin_expect(sampled_kinds[kind_of(address) / 64] >> kind_of(address) % 64 & 1, 0);
}

static inline int count_down(unsigned class, size_t size)
{
    if (__builtin_expect(bytes_left[class] <= size, 0))
        return 1;
    bytes_left[class] -= size;
    return 0;
}

/* It leaves the countdown as it is for a block that is due. */
static inline int is_due(size_t size)
{
    return __builtin_expect(size < 2 << SMALL_CLASS, 1) ? count_down(SMALL_CLASS, size) : count_down(class_of(size), size);
}

/* Any function that allocates or frees, with up to three arguments. */
typedef void *any_call(uintptr_t, uintptr_t, uintptr_t);

EXPORTED void *allocate_sampled(uintptr_t, uintptr_t, uintptr_t, any_call **next, size_t size);
void *free_sampled(uintptr_t address, uintptr_t, uintptr_t, any_call **next);
/* The malloc() that this library's stands in for, and its own. */
void *next_malloc(void);
extern char own_malloc[] __attribute__((visibility("hidden")));

/* heap_blocks.c */

extern _Atomic int samples_heap;

/* For a block that is due. With `is_sure` it is kept for certain, and stands for itself alone. */
void sample_block(uintptr_t address, size_t size, enum change change, int is_sure, const void *callers);
/* 0 if it is not sampled. It takes no lock. */
size_t sampled_size(uintptr_t address);
void forget_block(uintptr_t address);
/* False unless a sampled mapping lay there. */
int forget_range(uintptr_t start, size_t size);

/* heap_paths.c */

#define MOST_PATHS 8192

struct paths {
    uint64_t keys[MOST_PATHS];
    uint16_t numbers[MOST_PATHS];
    uint64_t stack[1024];
    uint64_t count, busy_until;
};

/* Its number, from 1 up, for the calling thread's call path. 0 if it gets none. */
uint32_t own_path(struct paths *paths, const void *callers, size_t size, uint64_t now);
void mark_code(uintptr_t start, uintptr_t end);

/* heap_allocator.c */

extern enum allocator allocator;

int is_in_allocator(uintptr_t address);
