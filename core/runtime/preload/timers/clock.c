/* The clock for what is timed often. */
#include "timers.h"

static __typeof__(clock_gettime) *get_time;

uint64_t quick_clock(void)
{
    struct timespec time;
    if (!get_time || get_time(CLOCK_MONOTONIC, &time))
        return read_clock(CLOCK_MONOTONIC);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

void find_clock(void)
{
    /* It needs no system call. By the version it is the C library's, and not one that fakes the time. */
    get_time = dlvsym(RTLD_NEXT, "clock_gettime", "GLIBC_2.17");
}
