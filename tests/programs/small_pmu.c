/* Preloaded, it stands for a core PMU whose events all count page faults. As Linux does, it refuses a
 * group in which two events name one counter, in POWER's bits 16 to 19, and accepts but never runs one
 * with more events than FREE_COUNTERS, as if the NMI watchdog held the last. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>

#define TYPE 4242

/* By the id of the leader. */
static struct group { unsigned long id, events, named; } groups[4096];
static long (*real)(long, ...);

static struct group *group_of(long leader)
{
    unsigned long id = 0;
    real(SYS_ioctl, leader, PERF_EVENT_IOC_ID, &id);
    struct group *group = &groups[id % 4096];
    if (group->id != id)
        *group = (struct group){id};
    return group;
}

static long open_event(struct perf_event_attr *given, long pid, long cpu, int leader, long flags)
{
    struct perf_event_attr event = {0};
    __builtin_memcpy(&event, given, PERF_ATTR_SIZE_VER1);
    unsigned long named = 1 << (event.config >> 16 & 15) & ~1;
    if (leader >= 0 && group_of(leader)->named & named)
        return errno = EINVAL, -1;
    event.type = PERF_TYPE_SOFTWARE;
    event.config = PERF_COUNT_SW_PAGE_FAULTS;
    event.size = PERF_ATTR_SIZE_VER1;
    long descriptor = real(SYS_perf_event_open, &event, pid, cpu, leader, flags);
    if (descriptor >= 0) {
        struct group *group = group_of(leader < 0 ? descriptor : leader);
        group->named |= named;
        group->events++;
    }
    return descriptor;
}

long syscall(long number, ...)
{
    long word[6];
    va_list list;
    va_start(list, number);
    for (int at = 0; at < 6; at++)
        word[at] = va_arg(list, long);
    va_end(list);
    real = real ?: dlsym(RTLD_NEXT, "syscall");
    struct perf_event_attr *event = (void *)word[0];
    if (number == SYS_perf_event_open && (event->type == TYPE || event->type == PERF_TYPE_HARDWARE))
        return open_event(event, word[1], word[2], word[3], word[4]);
    return real(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}

static int is_too_large(int leader)
{
    return group_of(leader)->events > strtoul(getenv("FREE_COUNTERS"), NULL, 10);
}

int ioctl(int descriptor, unsigned long request, void *argument)
{
    if (request == PERF_EVENT_IOC_ENABLE && is_too_large(descriptor))
        return 0;
    return syscall(SYS_ioctl, descriptor, request, argument);
}
