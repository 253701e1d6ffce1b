/* Marked regions. Results go straight to shared memory, so nothing needs closing. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "markers.h"

#define BUCKETS 256
#define MOST_GROUPS 64

/* One thread's view of a record. */
struct region {
    struct region *next;
    struct record *record;
    uint64_t hash, group, depth, started, is_valid;
    unsigned shared;  /* how many sockets' counters it reads */
    int *descriptors; /* theirs, by slot; -1 elsewhere */
    /* Whether perfrig reads any counters for it, and any of a socket; the CPU at its start. */
    int is_relayed, relays_shared, pinned;
    struct reading start[];
};

struct thread {
    uint64_t cpu;
    int relay; /* its descriptor, or 0 before the first use */
    struct region *buckets[BUCKETS];
    struct {
        struct counters *counters;
        unsigned open_regions;
    } groups[MOST_GROUPS];
    uint64_t counting; /* a bit for each group */
};

static struct header *header;
static struct group *groups;
static struct slot *slots;
static uint64_t turns;
static pthread_key_t key;
static __thread struct thread *self __attribute__((tls_model("initial-exec")));

static int complain(enum problem problem, int error)
{
    __atomic_fetch_or(&header->problems, problem, __ATOMIC_RELAXED);
    return -error;
}

static void forget(struct thread *thread, int after_fork)
{
    self = 0;
    if (thread->relay > 0 && relay_is_open(header, thread->relay))
        close(thread->relay);
    for (unsigned group = 0; group < header->groups; group++)
        if (thread->groups[group].counters)
            counters_close(thread->groups[group].counters, after_fork);
    for (unsigned bucket = 0; bucket < BUCKETS; bucket++)
        for (struct region *next, *it = thread->buckets[bucket]; it; it = next) {
            next = it->next;
            free(it);
        }
    free(thread);
}

static void at_thread_end(void *thread) { forget(thread, 0); }

static void in_forked_child(void)
{
    if (self)
        forget(self, 1);
    pthread_setspecific(key, 0);
}

static void attach(void)
{
    const char *path = getenv("PERFRIG_MARKERS");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0)
        return;
    off_t size = lseek(file, 0, SEEK_END);
    struct header *memory = mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (memory == MAP_FAILED || memory->magic != MAGIC || pthread_key_create(&key, at_thread_end))
        return;
    pthread_atfork(0, 0, in_forked_child);
    groups = (struct group *)(memory + 1);
    slots = (struct slot *)(groups + memory->groups);
    header = memory;
}

static struct thread *this_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (__builtin_expect(!self, 0) && !pthread_once(&once, attach) && header &&
        (self = calloc(1, sizeof *self))) {
        int cpu = sched_getcpu();
        self->cpu = cpu < 0 ? 0 : cpu % (64 * CPU_WORDS);
        pthread_setspecific(key, self);
    }
    return self;
}

static inline uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static inline uint64_t hash_of(const char *name)
{
    uint64_t hash = 0xcbf29ce484222325u;
    while (*name)
        hash = (hash ^ (unsigned char)*name++) * 0x100000001b3u;
    return hash;
}

/* True for the first thread, of all processes, that asks for this key. */
static int claim(uint64_t wanted)
{
    for (uint64_t step = 0; step < CLAIMS; step++) {
        uint64_t held = 0, *place = &header->claims[(wanted + step) % CLAIMS];
        if (__atomic_compare_exchange_n(place, &held, wanted, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return 1;
        if (held == wanted)
            break;
    }
    return 0;
}

/* A process opens each socket's counter once. Descriptors are kept plus one. */
static int shared_descriptor(uint64_t slot)
{
    static int opened[MOST_SLOTS];
    int none = 0, own = __atomic_load_n(&opened[slot], __ATOMIC_RELAXED);
    if (own || !(own = shared_open(&slots[slot]) + 1))
        return own - 1;
    if (__atomic_compare_exchange_n(&opened[slot], &none, own, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        return own - 1;
    close(own - 1);
    return none - 1;
}

static struct region *create(const char *name, uint64_t hash, uint64_t number)
{
    struct group *group = &groups[number];
    struct counters **counters = &self->groups[number].counters;
    if (strlen(name) >= NAME_SIZE || !*name)
        return complain(BAD_NAME, 0), NULL;
    if (!*counters && !(*counters = counters_open(&slots[group->first_slot], group->slots)))
        return NULL;
    uint64_t at = __atomic_fetch_add(&header->used, 1, __ATOMIC_RELAXED);
    struct region *region = at >= header->capacity ? NULL :
        calloc(1, sizeof *region + group->slots * (sizeof(struct reading) + sizeof(int)));
    if (!region)
        return complain(TOO_MANY, 0), NULL;
    struct record *record = (void *)((char *)(slots + header->slots) + at * header->record_size);
    *region = (struct region){self->buckets[hash % BUCKETS], record, hash, number};
    region->descriptors = (int *)(region->start + group->slots);
    strcpy(record->name, name);
    record->group = number;
    record->cpu = self->cpu;
    record->ready = 1;
    return self->buckets[hash % BUCKETS] = region;
}

static int serves(const struct slot *slot, unsigned cpu)
{
    return slot->serves[cpu / 64 % CPU_WORDS] >> cpu % 64 & 1;
}

/* The first thread of a socket to enter a region reads the socket's counters for it. */
static void choose_slots(struct region *region)
{
    struct group *group = &groups[region->group];
    for (unsigned at = 0; at < group->slots; at++) {
        struct slot *slot = &slots[group->first_slot + at];
        region->descriptors[at] = -1;
        int is_claimed = slot->cpu >= 0 && serves(slot, self->cpu) &&
            claim((region->hash + (group->first_slot + at) * 0x9e3779b97f4a7c15u) | 1ull << 63);
        if (slot->type == RELAYED) {
            region->is_relayed |= region->record->slots[at].measured = is_claimed || slot->cpu < 0;
            region->relays_shared |= is_claimed;
            continue;
        }
        if (is_claimed)
            region->descriptors[at] = shared_descriptor(group->first_slot + at);
        region->shared += region->descriptors[at] >= 0;
        region->record->slots[at].measured =
            region->descriptors[at] >= 0 || counters_has(self->groups[region->group].counters, at);
    }
    region->started = 1;
}

/* The region under the group with which it was started, or else under the current one. */
static inline struct region *find(const char *name, int may_create)
{
    if (!name || !this_thread())
        return NULL;
    uint64_t hash = hash_of(name), turn = __atomic_load_n(&turns, __ATOMIC_RELAXED);
    uint64_t group = turn ? turn % header->groups : 0;
    struct region *idle = NULL;
    for (struct region *it = self->buckets[hash % BUCKETS]; it; it = it->next)
        if (it->hash == hash && !strcmp(it->record->name, name)) {
            if (it->depth)
                return it;
            if (it->group == group)
                idle = it;
        }
    return idle || !may_create ? idle : create(name, hash, group);
}

static int read_shared(struct region *region, struct reading *by_slot)
{
    int good = 1, cpu = region->shared ? sched_getcpu() : -1;
    for (unsigned at = 0; region->shared && at < groups[region->group].slots; at++) {
        if (region->descriptors[at] < 0)
            continue;
        good &= shared_read(region->descriptors[at], &by_slot[at]);
        if (cpu >= 0 && !serves(&slots[groups[region->group].first_slot + at], cpu)) {
            region->record->has_moved = 1;
            region->record->slots[at].measured = 0;
        }
    }
    return good;
}

/* Such a counter counts for a CPU, so it is a thread's only while that cannot leave the CPU. */
static void read_relayed(struct region *region, struct reading *by_slot, int is_start)
{
    int saved_errno = errno, cpu = pinned_cpu();
    region->pinned = is_start || cpu == region->pinned ? cpu : -1;
    if (!self->relay || !relay_is_open(header, self->relay))
        self->relay = relay_open(header);
    struct question question = {region->group, cpu < 0 ? self->cpu : (unsigned)cpu,
                                region->relays_shared, is_start};
    struct answer answers[MOST_ANSWERS];
    unsigned count = relay_ask(self->relay, &question, answers);
    for (unsigned at = 0; at < groups[region->group].slots; at++) {
        struct slot *slot = &slots[groups[region->group].first_slot + at];
        if (slot->type != RELAYED || !region->record->slots[at].measured)
            continue;
        unsigned found = 0;
        while (found < count && answers[found].slot != at)
            found++;
        if (found < count && slot->cpu < 0 && region->pinned < 0) {
            slot->error = EXDEV;
            found = count;
        }
        if ((region->record->slots[at].measured = found < count))
            by_slot[at] = answers[found].reading;
    }
    errno = saved_errno;
}

/* Groups that no open region needs give up their counters. */
static void take_turn(uint64_t wanted)
{
    for (uint64_t group = 0; group < header->groups; group++) {
        uint64_t on = group == wanted || self->groups[group].open_regions;
        if (on != (self->counting >> group & 1)) {
            counters_switch(self->groups[group].counters, on);
            self->counting ^= 1ull << group;
        }
    }
}

int region_register(const char *name) { return find(name, 1) || !header ? 0 : -EINVAL; }

int region_start(const char *name)
{
    struct region *region = find(name, 1);
    if (!region || region->depth++)
        return region || !header ? 0 : -EINVAL;
    if (!region->started)
        choose_slots(region);
    if (self->counting != 1ull << region->group)
        take_turn(region->group);
    self->groups[region->group].open_regions++;
    region->record->is_open = 1;
    region->is_valid = read_shared(region, region->start);
    if (region->is_relayed)
        read_relayed(region, region->start, 1);
    region->started = now();
    region->is_valid &= counters_read(self->groups[region->group].counters, region->start);
    return 0;
}

int region_stop(const char *name)
{
    struct region *region = find(name, 0);
    if (!region || !region->depth)
        return header ? complain(NOT_STARTED, EINVAL) : 0;
    if (--region->depth)
        return 0;
    unsigned count = groups[region->group].slots;
    struct reading end[count + 1];
    int is_valid = counters_read(self->groups[region->group].counters, end) & region->is_valid;
    uint64_t elapsed = now() - region->started;
    if (region->is_relayed)
        read_relayed(region, end, 0);
    is_valid &= read_shared(region, end);
    struct record *record = region->record;
    for (unsigned at = 0; at < count; at++) {
        if (!(record->slots[at].measured &= is_valid))
            continue;
        struct reading *from = &region->start[at], *to = &end[at], *sum = &record->slots[at].sum;
        uint64_t lost = (to->enabled - to->running) - (from->enabled - from->running);
        int is_timed = from->enabled != UNTIMED && to->enabled != UNTIMED;
        uint64_t enabled = is_timed ? to->enabled - from->enabled : elapsed;
        sum->count += to->count - from->count;
        sum->enabled += enabled;
        if (region->is_relayed && slots[groups[region->group].first_slot + at].type == RELAYED)
            sum->running += to->running > from->running ? to->running - from->running : 0;
        else
            sum->running += lost < enabled ? enabled - lost : 0;
    }
    record->nanoseconds += elapsed;
    if (!record->calls++)
        record->first_start = region->started;
    record->last_stop = region->started + elapsed;
    record->is_open = 0;
    self->groups[region->group].open_regions--;
    return 0;
}

int region_reset(const char *name)
{
    struct region *region = find(name, 0);
    if (!region || region->depth)
        return header ? -EINVAL : 0;
    region->record->calls = region->record->nanoseconds = 0;
    for (unsigned at = 0; at < groups[region->group].slots; at++)
        region->record->slots[at].sum = (struct reading){0};
    return 0;
}

const struct record *region_record(const char *name, struct group *group, const struct slot **first)
{
    struct region *region = find(name, 0);
    if (!region)
        return NULL;
    *group = groups[region->group];
    *first = &slots[group->first_slot];
    return region->record;
}

void next_group(void) { __atomic_fetch_add(&turns, 1, __ATOMIC_RELAXED); }
