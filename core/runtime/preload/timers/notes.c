/* Writes notes into perfrig's memory. A writer takes the first free slot of a pool, so that few
 * pages are ever touched, and one that is killed holds up nobody. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "timers.h"

#define FINISHED UINT64_MAX
#define SHORTEST_PERIOD 100000
#define LONGEST_PERIOD 1000000000000

struct header {
    _Atomic uint64_t sampling, period, is_closed, loading, last_loading, sequence, lost, used[2], python_period,
        wanted_tables;
};

struct settings settings = {"perfrig writes the settings here"};

static struct header *_Atomic memory;
static _Atomic int writers;

int map_memory(void)
{
    struct stat status;
    int descriptor = syscall(SYS_openat, AT_FDCWD, settings.path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (descriptor < 0)
        return 0;
    long address = -1;
    if (!syscall(SYS_fstat, descriptor, &status) && status.st_dev == settings.memory.device &&
        status.st_ino == settings.memory.inode)
        address = syscall(SYS_mmap, NULL, settings.size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0L);
    syscall(SYS_close, descriptor);
    if (address == -1)
        return 0;
    syscall(SYS_madvise, address, settings.size, MADV_DONTDUMP);
    memory = (struct header *)address;
    return 1;
}

/* The memory stays mapped until leave(). */
static struct header *enter(void)
{
    writers++;
    struct header *header = memory;
    if (!header)
        writers--;
    return header;
}

static void leave(void) { writers--; }

void forget_other_writers(void) { writers = 0; }

void unmap_memory(void)
{
    struct header *header = atomic_exchange(&memory, NULL);
    for (int tries = 0; writers && tries < 100; tries++)
        syscall(SYS_nanosleep, &(struct timespec){0, 1000000}, NULL);
    /* Counting a table's writers would take longer than their writing, so another thread may be there. */
    if (header && !writers)
        syscall(SYS_munmap, header, has_threads ? settings.tables[0] : settings.size);
}

enum sampling wanted_sampling(uint64_t *period)
{
    struct header *header = enter();
    if (!header)
        return SAMPLE_NOTHING;
    uint64_t sampling = header->is_closed ? SAMPLE_NOTHING : is_python ? SAMPLE_ALL : header->sampling;
    uint64_t wanted = is_python ? header->python_period : header->period;
    leave();
    *period = wanted < SHORTEST_PERIOD ? SHORTEST_PERIOD : wanted > LONGEST_PERIOD ? LONGEST_PERIOD : wanted;
    return sampling <= SAMPLE_ALL ? sampling : SAMPLE_NOTHING;
}

int wants_python(void)
{
    struct header *header = enter();
    if (!header)
        return 0;
    int is_wanted = header->python_period > 0;
    leave();
    return is_wanted;
}

void *table_of(enum table table)
{
    struct header *header = enter();
    if (!header)
        return NULL;
    int is_wanted = header->wanted_tables >> table & 1;
    leave();
    return is_wanted ? (char *)header + settings.tables[table] : NULL;
}

int count_loading(int change)
{
    struct header *header = enter();
    if (!header)
        return 0;
    if (change > 0)
        header->last_loading = read_clock(CLOCK_MONOTONIC);
    /* perfrig closes first and then counts, so one of the two sees the other. */
    header->loading += change;
    int is_refused = change > 0 && header->is_closed;
    if (is_refused)
        header->loading -= change;
    leave();
    return !is_refused;
}

int begin_note(struct draft *draft, enum kind kind, int tid)
{
    struct header *header = enter();
    if (!header)
        return 0;
    enum pool pool = kind == SAMPLE || kind == STACK ? SAMPLES : OTHER_NOTES;
    /* Samples always find room beside stacks, whose writers can try again later. */
    uint64_t count = settings.pools[pool].count / (kind == STACK ? 2 : 1);
    _Atomic uint64_t *owners = (_Atomic uint64_t *)((char *)header + settings.pools[pool].owners);
    for (uint64_t at = 0; at < count && !header->is_closed; at++) {
        uint64_t free = 0;
        if (owners[at] || !atomic_compare_exchange_strong(&owners[at], &free, own_pid))
            continue;
        for (uint64_t used = header->used[pool]; used <= at;)
            if (atomic_compare_exchange_weak(&header->used[pool], &used, at + 1))
                break;
        struct note *note = (void *)((char *)header + settings.pools[pool].slots + at * settings.pools[pool].slot_size);
        note->kind = kind;
        note->pid = own_pid;
        note->tid = tid;
        note->time = read_clock(CLOCK_MONOTONIC);
        *draft = (struct draft){header, note, &owners[at]};
        return 1;
    }
    header->lost += kind != STACK;
    leave();
    return 0;
}

void finish_note(struct draft *draft)
{
    draft->note->sequence = draft->header->sequence++;
    *draft->owner = FINISHED;
    leave();
}

void write_note(enum kind kind, int tid, uint64_t first, uint64_t second, uint64_t third)
{
    struct draft draft;
    if (!begin_note(&draft, kind, tid))
        return;
    draft.note->values[0] = first;
    draft.note->values[1] = second;
    draft.note->values[2] = third;
    finish_note(&draft);
}
