/* Marks regions of a C or C++ program for perfrig's `run` and `counters -m`. Otherwise they do nothing.
 * There is no library to link; with a glibc before 2.34, add -ldl. */
#ifndef PERFRIG_MARKER_H
#define PERFRIG_MARKER_H

#include <dlfcn.h>

enum {
    PERFRIG_START_, PERFRIG_STOP_, PERFRIG_REGISTER_, PERFRIG_RESET_, PERFRIG_GET_, PERFRIG_NEXT_,
    PERFRIG_ALL_
};

union perfrig_function_ {
    void *address;
    int (*named)(const char *);
    void (*get)(const char *, int *, double *, double *, int *);
    void (*next)(void);
};

/* All are looked up at once, so that no search falls into a region. */
static __inline__ union perfrig_function_ perfrig_find_(int which)
{
    static const char *const names[PERFRIG_ALL_] = {
        "likwid_markerStartRegion", "likwid_markerStopRegion", "likwid_markerRegisterRegion",
        "likwid_markerResetRegion", "likwid_markerGetRegion", "likwid_markerNextGroup"};
    static void *addresses[PERFRIG_ALL_];
    static int known;
    union perfrig_function_ function;
    int at;
    if (!__atomic_load_n(&known, __ATOMIC_ACQUIRE)) {
        for (at = 0; at < PERFRIG_ALL_; at++)
            __atomic_store_n(&addresses[at], dlsym((void *)0, names[at]), __ATOMIC_RELAXED);
        __atomic_store_n(&known, 1, __ATOMIC_RELEASE);
    }
    function.address = __atomic_load_n(&addresses[which], __ATOMIC_RELAXED);
    return function;
}

static __inline__ int perfrig_call_(int which, const char *name)
{
    union perfrig_function_ function = perfrig_find_(which);
    return function.address ? function.named(name) : 0;
}

/* Each gives 0 or a negative errno. Registering takes the set-up out of the first start. */
#define perfrig_region_register(name) perfrig_call_(PERFRIG_REGISTER_, name)
#define perfrig_region_start(name) perfrig_call_(PERFRIG_START_, name)
#define perfrig_region_stop(name) perfrig_call_(PERFRIG_STOP_, name)
#define perfrig_region_reset(name) perfrig_call_(PERFRIG_RESET_, name)

/* The calling thread's results so far. *length is the room in events, and then how many were
 * written. An event that was not counted is NaN. */
static __inline__ void perfrig_region_get(const char *name, int *length, double *events,
                                          double *seconds, int *calls)
{
    union perfrig_function_ function = perfrig_find_(PERFRIG_GET_);
    if (function.address) {
        function.get(name, length, events, seconds, calls);
        return;
    }
    if (length) *length = 0;
    if (seconds) *seconds = 0;
    if (calls) *calls = 0;
}

/* Regions that start from now on count the next -g group. */
static __inline__ void perfrig_next_group(void)
{
    union perfrig_function_ function = perfrig_find_(PERFRIG_NEXT_);
    if (function.address)
        function.next();
}

#ifdef __cplusplus
namespace perfrig {
/* A region that lasts to the end of its scope. The name must last as long. */
class Region {
public:
    explicit Region(const char *name) : name_(name) { perfrig_region_start(name); }
    ~Region() { perfrig_region_stop(name_); }

private:
    Region(const Region &);
    Region &operator=(const Region &);
    const char *name_;
};
}
#endif

#endif
