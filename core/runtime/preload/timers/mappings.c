/* Sees memory being mapped. */
#include <sys/mman.h>

#include "timers.h"

WRAPS(mmap);

EXPORTED void *mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset)
{
    /* An allocator calls this while it starts, and dlsym() may allocate. */
    void *start = wrapped_mmap.function
                      ? NEXT(mmap)(address, size, protection, flags, descriptor, offset)
                      : (void *)syscall(SYS_mmap, address, size, (long)protection, (long)flags, (long)descriptor, offset);
    if (start != MAP_FAILED && !(flags & MAP_ANONYMOUS))
        count_mapping(descriptor, size, protection & PROT_WRITE && flags & MAP_SHARED);
    note_memory_mapped(start, size, protection, flags, CALLERS, __builtin_return_address(0));
    return start;
}

EXPORTED extern __typeof__(mmap) mmap64 __attribute__((alias("mmap")));
