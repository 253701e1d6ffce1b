/* Opens a thread's counters, and reads them as cheaply as the kernel allows. */
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "markers.h"

#define MOST_IN_CHAIN 32
/* Being enabled costs a counter less than this. More means that it takes turns. */
#define SET_UP_NANOSECONDS 500000
#define TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

/* A perf_event group: one read gives all its counts. */
struct chain {
    unsigned length, is_direct;
    uint64_t number;
    unsigned slots[MOST_IN_CHAIN];
    int descriptors[MOST_IN_CHAIN];
    volatile struct perf_event_mmap_page *pages[MOST_IN_CHAIN];
};

struct counters {
    unsigned length;
    struct chain *chains;
};

#if defined(__x86_64__)
#define HAS_RDPMC 1
static inline uint64_t rdpmc(unsigned counter)
{
    uint32_t low, high;
    __asm__ volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(counter));
    return (uint64_t)high << 32 | low;
}
#elif defined(__aarch64__)
#define HAS_RDPMC 1
#define ONE(n) case n: __asm__ volatile("mrs %0, pmevcntr" #n "_el0" : "=r"(value)); break;
#define TEN(n) ONE(n##0) ONE(n##1) ONE(n##2) ONE(n##3) ONE(n##4) \
               ONE(n##5) ONE(n##6) ONE(n##7) ONE(n##8) ONE(n##9)
static inline uint64_t rdpmc(unsigned counter)
{
    uint64_t value;
    switch (counter) {
        TEN() TEN(1) TEN(2) ONE(30)
    default: __asm__ volatile("mrs %0, pmccntr_el0" : "=r"(value));
    }
    return value;
}
#else
#define HAS_RDPMC 0
static inline uint64_t rdpmc(unsigned counter) { return counter; }
#endif

/* ARM gives direct access only to an event that asks for it, with this bit of config1. */
static uint64_t direct_access_bit(void)
{
    char setting = '0';
#if defined(__aarch64__)
    int file = open("/proc/sys/kernel/perf_user_access", O_RDONLY | O_CLOEXEC);
    if (file >= 0 && read(file, &setting, 1) != 1)
        setting = '0';
    if (file >= 0)
        close(file);
#endif
    return setting == '1' ? 2 : 0;
}

static int open_event(struct slot *slot, int leader)
{
    int follows = slot->cpu < 0;
    struct perf_event_attr attributes = {
        .size = sizeof attributes, .type = slot->type, .config = slot->config,
        .config1 = slot->config1, .config2 = slot->config2,
        .exclude_kernel = slot->exclude_kernel, .exclude_hv = slot->exclude_hv,
        .disabled = follows && leader < 0,
        .read_format = follows ? TIMES | PERF_FORMAT_GROUP : TIMES,
    };
    if (follows && slot->type != PERF_TYPE_SOFTWARE)
        attributes.config1 |= direct_access_bit();
    return out_of_the_way(syscall(SYS_perf_event_open, &attributes, follows ? 0 : -1,
                                  (int)slot->cpu, leader, PERF_FLAG_FD_CLOEXEC));
}

static int join(struct chain *chain, struct slot *slot, unsigned number)
{
    if (chain->length == MOST_IN_CHAIN || chain->number != slot->chain)
        return 0;
    int descriptor = open_event(slot, chain->length ? chain->descriptors[0] : -1);
    if (descriptor < 0)
        return 0;
    /* A mapping keeps a member alive, so that a thread takes one of the program's descriptors. */
    void *page = mmap(0, getpagesize(), PROT_READ, MAP_SHARED, descriptor, 0);
    if (page != MAP_FAILED && chain->length) {
        close(descriptor);
        descriptor = -1;
    }
    /* Touched now, so that its page fault is not counted in the first region. */
    if (page != MAP_FAILED)
        (void)*(volatile char *)page;
    /* The kernel's own events have no register, and top-down shares need its arithmetic. */
    chain->is_direct &= page != MAP_FAILED && HAS_RDPMC && slot->type != PERF_TYPE_SOFTWARE &&
                        slot->share_of < 0;
    chain->pages[chain->length] = page == MAP_FAILED ? 0 : page;
    chain->slots[chain->length] = number;
    chain->descriptors[chain->length++] = descriptor;
    return 1;
}

struct counters *counters_open(struct slot *slots, unsigned count)
{
    struct counters *counters = calloc(1, sizeof *counters);
    for (unsigned number = 0; counters && number < count; number++) {
        struct slot *slot = &slots[number];
        unsigned at = 0;
        if (slot->cpu >= 0 || slot->type == RELAYED)
            continue;
        while (at < counters->length && !join(&counters->chains[at], slot, number))
            at++;
        if (at < counters->length)
            continue;
        /* Chains of one PMU take turns. */
        struct chain *chains = realloc(counters->chains, (at + 1) * sizeof *chains);
        if (chains) {
            counters->chains = chains;
            chains[at] = (struct chain){.number = slot->chain, .is_direct = 1};
        }
        if (chains && join(&chains[at], slot, number))
            counters->length++;
        else
            slot->error = errno;
    }
    return counters;
}

int counters_has(const struct counters *counters, unsigned slot)
{
    for (unsigned at = 0; at < counters->length; at++)
        for (unsigned member = 0; member < counters->chains[at].length; member++)
            if (counters->chains[at].slots[member] == slot)
                return 1;
    return 0;
}

void counters_switch(struct counters *counters, int on)
{
    for (unsigned at = 0; at < counters->length; at++)
        ioctl(counters->chains[at].descriptors[0],
              on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

/* By the protocol of linux/perf_event.h. */
static inline int read_directly(volatile struct perf_event_mmap_page *page, struct reading *reading)
{
    uint32_t sequence;
    do {
        sequence = page->lock;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        uint32_t index = page->index;
        uint64_t lost = page->time_enabled - page->time_running;
        if (!page->cap_user_rdpmc || !index || lost > SET_UP_NANOSECONDS)
            return 0;
        unsigned unused = 64 - page->pmc_width;
        int64_t since = (int64_t)(rdpmc(index - 1) << unused) >> unused;
        *reading = (struct reading){page->offset + since, UNTIMED, UNTIMED - lost};
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
    } while (page->lock != sequence);
    return 1;
}

int counters_read(const struct counters *counters, struct reading *by_slot)
{
    for (unsigned at = 0; at < counters->length; at++) {
        const struct chain *chain = &counters->chains[at];
        unsigned done = 0;
        while (chain->is_direct && done < chain->length &&
               read_directly(chain->pages[done], &by_slot[chain->slots[done]]))
            done++;
        if (done == chain->length)
            continue;
        uint64_t words[3 + MOST_IN_CHAIN];
        ssize_t size = (3 + chain->length) * sizeof *words;
        /* Unlike read(), this is no point at which the thread can be cancelled. */
        if (syscall(SYS_read, chain->descriptors[0], words, size) != size)
            return 0;
        for (unsigned member = 0; member < chain->length; member++)
            by_slot[chain->slots[member]] = (struct reading){words[3 + member], words[1], words[2]};
    }
    return 1;
}

/* A forked child has the descriptors but not the pages. */
void counters_close(struct counters *counters, int after_fork)
{
    for (unsigned at = 0; at < counters->length; at++)
        for (unsigned member = 0; member < counters->chains[at].length; member++) {
            if (counters->chains[at].pages[member] && !after_fork)
                munmap((void *)counters->chains[at].pages[member], getpagesize());
            if (counters->chains[at].descriptors[member] >= 0)
                close(counters->chains[at].descriptors[member]);
        }
    free(counters->chains);
    free(counters);
}

int shared_open(struct slot *slot)
{
    int descriptor = open_event(slot, -1);
    if (descriptor < 0)
        slot->error = errno;
    return descriptor;
}

int shared_read(int descriptor, struct reading *reading)
{
    return syscall(SYS_read, descriptor, reading, sizeof *reading) == sizeof *reading;
}
