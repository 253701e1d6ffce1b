/* Stands in for malloc() and its relatives. Nearly every call takes a few instructions, and jumps on. */
#include <errno.h>

#include "heap.h"

#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#define ALIGNED_VERSION "GLIBC_2.16"
#else
#define FIRST_VERSION "GLIBC_2.17"
#define ALIGNED_VERSION FIRST_VERSION
#endif

/* A smaller block that is resized takes its chance like a new one. */
#define LEAST_FOLLOWED (1 << 20)

enum { MALLOC, FREE, CALLOC, REALLOC, POSIX_MEMALIGN, ALIGNED_ALLOC, MEMALIGN, VALLOC, CALLS };

static any_call free_early;
static any_call *next[CALLS] = {[FREE] = free_early};
static _Atomic int has_next;
static THREADS_OWN int is_searching;

THREADS_OWN uint64_t bytes_left[SIZE_CLASSES];
uint64_t sampled_kinds[ADDRESS_KINDS / 64];

/* A thread's first call is always due, so it comes here before it uses `next`. An old dlsym() allocates,
 * and does without if that fails. */
static int find_next(void)
{
    static const char *const names[CALLS] = {"malloc",         "free",          "calloc",   "realloc",
                                             "posix_memalign", "aligned_alloc", "memalign", "valloc"};
    if (has_next || is_searching)
        return has_next;
    int programs_errno = errno;
    is_searching = 1;
    any_call *found[CALLS];
    /* The functions of libc_malloc_debug.so are found only by their versions. */
    void *checked = dlvsym(RTLD_NEXT, "malloc", FIRST_VERSION);
    int is_checked = checked && checked != dlvsym(RTLD_NEXT, "__libc_malloc", FIRST_VERSION);
    for (int at = 0; at < CALLS; at++)
        found[at] = is_checked ? dlvsym(RTLD_NEXT, names[at], at == ALIGNED_ALLOC ? ALIGNED_VERSION : FIRST_VERSION)
                               : dlsym(RTLD_NEXT, names[at]);
    for (int at = 0; at < CALLS; at++)
        __atomic_store_n(&next[at], found[at], __ATOMIC_RELAXED);
    is_searching = 0;
    errno = programs_errno;
    return has_next = 1;
}

void *next_malloc(void) { return find_next() ? next[MALLOC] : NULL; }

static void *free_early(uintptr_t address, uintptr_t second, uintptr_t third)
{
    return find_next() ? next[FREE](address, second, third) : NULL;
}

/* The functions that stay on the stack during the real call are exported: perfrig leaves a frame of
 * its own out of a profile only if that has a name. */
EXPORTED void *allocate_sampled(uintptr_t first, uintptr_t second, uintptr_t third, any_call **call, size_t size)
{
    void *block = find_next() ? (*call)(first, second, third) : NULL;
    if (block)
        sample_block((uintptr_t)block, size, ALLOCATED, 0, CALLERS);
    return block;
}

/* The block is forgotten first, since another thread may get its address at once. */
__attribute__((noinline)) void *free_sampled(uintptr_t address, uintptr_t second, uintptr_t third, any_call **call)
{
    forget_block(address);
    return (*call)(address, second, third);
}

EXPORTED void *resize_sampled(uintptr_t old, size_t size)
{
    size_t old_size = sampled_size(old);
    if (!find_next())
        return NULL;
    uintptr_t block = (uintptr_t)next[REALLOC](old, size, 0);
    /* A buffer may grow a few bytes at a time. */
    int is_followed = old_size && size >= LEAST_FOLLOWED;
    if (!block ? size > 0 : is_followed && block == old && size - old_size < old_size / 64)
        return (void *)block;
    if (old_size)
        forget_block(old);
    if (block && (is_followed || is_due(size)))
        sample_block(block, size, ALLOCATED, is_followed, CALLERS);
    return (void *)block;
}

#define IN_ONE_LINE __attribute__((aligned(64)))
#define AS(type, call) ((type)next[call])

EXPORTED IN_ONE_LINE void *malloc(size_t size)
{
    return is_due(size) ? allocate_sampled(size, 0, 0, &next[MALLOC], size) : AS(void *(*)(size_t), MALLOC)(size);
}

__asm__(".globl own_malloc\n.hidden own_malloc\n.set own_malloc, malloc");

EXPORTED IN_ONE_LINE void free(void *block)
{
    if (may_be_sampled((uintptr_t)block))
        free_sampled((uintptr_t)block, 0, 0, &next[FREE]);
    else
        AS(void (*)(void *), FREE)(block);
}

#define ALLOCATES(name, call, size) \
    EXPORTED void *name(size_t first, size_t second) \
    { \
        return is_due(size) ? allocate_sampled(first, second, 0, &next[call], size) \
                            : AS(void *(*)(size_t, size_t), call)(first, second); \
    }

/* If the product overflows, the call fails. */
ALLOCATES(calloc, CALLOC, first * second)
ALLOCATES(aligned_alloc, ALIGNED_ALLOC, second)
ALLOCATES(memalign, MEMALIGN, second)

EXPORTED void *valloc(size_t size)
{
    return is_due(size) ? allocate_sampled(size, 0, 0, &next[VALLOC], size) : next[VALLOC](size, 0, 0);
}

EXPORTED void *realloc(void *block, size_t size)
{
    if (may_be_sampled((uintptr_t)block) || is_due(size))
        return resize_sampled((uintptr_t)block, size);
    return AS(void *(*)(void *, size_t), REALLOC)(block, size);
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    typedef int (*own_type)(void **, size_t, size_t);
    if (!is_due(size))
        return AS(own_type, POSIX_MEMALIGN)(block, alignment, size);
    int error = find_next() ? AS(own_type, POSIX_MEMALIGN)(block, alignment, size) : ENOMEM;
    if (!error && *block)
        sample_block((uintptr_t)*block, size, ALLOCATED, 0, CALLERS);
    return error;
}
