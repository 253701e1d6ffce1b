/* For programs whose CPU time in each function is known. */
#include "common.h"

static inline double thread_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e3 * now.tv_sec + 1e-6 * now.tv_nsec;
}

/* Uses this much CPU time inside the function that has it. */
#define BURN(milliseconds) \
    for (double end = thread_milliseconds() + (milliseconds); thread_milliseconds() < end;) \
        for (volatile int turn = 0; turn < 200000; turn++) {}
