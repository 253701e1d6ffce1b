/* Samples the memory that a program maps for itself, as Python does for its small objects. */
#include <stdarg.h>
#include <sys/mman.h>

#include "heap.h"

WRAPS(munmap);
WRAPS(mremap);

static size_t in_pages(size_t size) { return (size + 4095) & -4096; }

void note_memory_mapped(void *start, size_t size, int protection, int flags, const void *callers, void *caller)
{
    if (start == MAP_FAILED || !samples_heap)
        return;
    size = in_pages(size);
    if (flags & MAP_FIXED)
        forget_range((uintptr_t)start, size);
    /* An allocator's pool belongs to those who get its blocks. Python has one without the GIL. */
    int is_pool = allocator == LINKED || is_in_allocator((uintptr_t)caller) || (is_python && flags & MAP_NORESERVE);
    if (flags & MAP_ANONYMOUS && protection & PROT_WRITE && !is_pool && is_due(size))
        sample_block((uintptr_t)start, size, MAPPED, 0, callers);
}

EXPORTED int munmap(void *start, size_t size)
{
    forget_range((uintptr_t)start, in_pages(size));
    /* An allocator calls this while it starts, and dlsym() may allocate. */
    return wrapped_munmap.function ? NEXT(munmap)(start, size) : syscall(SYS_munmap, start, size);
}

EXPORTED void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list list;
    va_start(list, flags);
    void *wanted = va_arg(list, void *);
    va_end(list);
    void *start = wrapped_mremap.function ? NEXT(mremap)(old, old_size, size, flags, wanted)
                                          : (void *)syscall(SYS_mremap, old, old_size, size, (long)flags, wanted);
    if (start != MAP_FAILED && forget_range((uintptr_t)old, in_pages(old_size)))
        sample_block((uintptr_t)start, in_pages(size), MAPPED, 1, CALLERS);
    return start;
}
