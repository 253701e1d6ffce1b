/* Chooses the blocks that are sampled, keeps them until they are freed, and tells perfrig of those
 * that matter. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "heap.h"

/* A class has one sample for about so many bytes, as a power of two. That doubles with every so many
 * living samples, so a terabyte takes 14,000. */
#define FINEST 17
#define SAMPLES_FOR_A_DOUBLING 1024
#define COARSEST 44
/* Samples that replace freed ones may come this often, apart from a burst. One of a small block costs
 * some 300 ns. A larger block's costs more, since the program's work has emptied the cache meanwhile. */
#define NANOSECONDS_FOR_A_SAMPLE 1000000ull
#define NANOSECONDS_FOR_A_SMALL_ONE 250000ull
#define BURST_NANOSECONDS 1000000000ull
#define SAMPLES_FOR_A_STEP 16
#define QUIET_NANOSECONDS 16000000

#define FIRST_UNSAMPLED 16
#define SMALL_PROCESS (1 << 20)

#define BUCKETS 8192
#define WAYS 8
#define MOST_UNTOLD 1024
#define MOST_EVENTS 256
#define MOST_RANGES 512
#define EVENTS_IN_A_NOTE (LONGEST_COMMAND / sizeof(struct event))

#define NANOSECONDS_UNTOLD 100000000
#define NANOSECONDS_IN_DOUBT 20000000
/* perfrig hears of such a block at once, and looks how much of it is touched. Such a mapping may be
 * given back in parts. */
#define LARGE (2 << 20)
/* The same for blocks that come and go. */
#define VERY_LARGE (8 << 20)
/* glibc gives no smaller block a mapping of its own. */
#define LEAST_TURNOVER (128 << 10)

struct block {
    uint64_t size, weight, time;
    uint16_t path;
    uint8_t change, is_told, is_counted;
    uint8_t is_listed; /* This belongs to the slot, and outlasts the block. */
};

struct heap {
    _Atomic int is_locked;
    uint64_t living, random;
    uint64_t bytes, told_peak, told_at;
    uint64_t busy_until, now;
    struct {
        uint64_t steps, last, freed;
    } classes[SIZE_CLASSES];
    unsigned untold_count, event_count;
    _Atomic unsigned range_count;
    uint16_t untold[MOST_UNTOLD], ranges[MOST_RANGES];
    struct event events[MOST_EVENTS];
    uint16_t of_kind[ADDRESS_KINDS];
    struct paths paths;
    struct {
        uint64_t bytes, told;
    } turnover[MOST_PATHS + 1];
    _Atomic uintptr_t addresses[BUCKETS * WAYS] __attribute__((aligned(64)));
    struct block blocks[BUCKETS * WAYS];
};

_Atomic int samples_heap;
/* A process that allocates little never needs it. */
static struct heap *_Atomic the_heap;
static THREADS_OWN int is_inside;
/* The power of two that each countdown was drawn for, or 0. */
static THREADS_OWN uint8_t drawn_for[SIZE_CLASSES];

static int send_note(const struct event *events, unsigned count)
{
    struct draft draft;
    if (!begin_note(&draft, HEAP_EVENTS, own_pid))
        return 0;
    draft.note->values[0] = count;
    memcpy(draft.note->data, events, count * sizeof *events);
    finish_note(&draft);
    return 1;
}

static void send_events(const struct event *events, unsigned count)
{
    static int has_lost;
    if (!count || !is_measured_process())
        return;
    has_lost = has_lost && !send_note(&(struct event){LOST}, 1);
    for (unsigned at = 0; at < count && !has_lost; at += EVENTS_IN_A_NOTE)
        has_lost = !send_note(&events[at], count - at < EVENTS_IN_A_NOTE ? count - at : EVENTS_IN_A_NOTE);
}

static void add_event(struct heap *heap, struct event event)
{
    heap->events[heap->event_count++] = event;
    if (heap->event_count == MOST_EVENTS)
        send_events(heap->events, MOST_EVENTS);
    heap->event_count %= MOST_EVENTS;
}

void begin_heap_of_process(void)
{
    struct heap *heap = atomic_exchange(&the_heap, NULL);
    /* What a fork has inherited stays its parent's. A signal handler may have forked. */
    if (heap && !is_inside)
        syscall(SYS_munmap, heap, sizeof *heap);
    if (heap)
        memset(sampled_kinds, 0, sizeof sampled_kinds);
    if (samples_heap)
        send_events(&(struct event){ALLOCATOR, allocator}, 1);
}

static struct heap *make_heap(void)
{
    long rights = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    struct heap *other = NULL, *heap = (void *)syscall(SYS_mmap, NULL, sizeof *heap, rights, flags, -1L, 0L);
    if (heap == MAP_FAILED) {
        samples_heap = 0;
        return NULL;
    }
    syscall(SYS_madvise, heap, sizeof *heap, MADV_NOHUGEPAGE);
    if (atomic_compare_exchange_strong(&the_heap, &other, heap))
        return heap;
    syscall(SYS_munmap, heap, sizeof *heap);
    return other;
}

/* The holder may never come back: it is in the parent of a fork, or has jumped out of a signal handler. */
static int lock(struct heap *heap)
{
    if (is_inside || !is_on || !samples_heap)
        return 0;
    is_inside = 1;
    for (int tries = 0; atomic_exchange(&heap->is_locked, 1); tries++) {
        if (tries < 200)
            continue;
        if (tries > 20000 || !is_measured_process())
            return is_inside = samples_heap = 0;
        syscall(SYS_nanosleep, &(struct timespec){0, 50000}, NULL);
    }
    return 1;
}

static void unlock(struct heap *heap)
{
    heap->is_locked = 0;
    is_inside = 0;
}

static unsigned bucket_of(uintptr_t address) { return (address * 0x9e3779b97f4a7c15 >> 32) % BUCKETS * WAYS; }

static int slot_with(struct heap *heap, unsigned bucket, uintptr_t address)
{
    for (unsigned slot = bucket; slot < bucket + WAYS; slot++)
        if (atomic_load_explicit(&heap->addresses[slot], memory_order_relaxed) == address)
            return slot;
    return -1;
}

static int slot_of(struct heap *heap, uintptr_t address)
{
    return heap && address ? slot_with(heap, bucket_of(address), address) : -1;
}

static int is_range(const struct block *block) { return block->change == MAPPED && block->size >= LARGE; }

static void count(struct heap *heap, struct block *block)
{
    heap->bytes += block->is_counted || is_range(block) ? 0 : block->weight;
    block->is_counted = 1;
}

/* What was freed comes first, so perfrig never sees more than was held at one time. */
static void tell(struct heap *heap)
{
    unsigned kept = 0;
    for (unsigned at = 0; at < heap->untold_count; at++) {
        unsigned slot = heap->untold[at];
        struct block *block = &heap->blocks[slot];
        uintptr_t address = heap->addresses[slot];
        if (address && !block->is_counted && heap->now < block->time + NANOSECONDS_IN_DOUBT && kept < MOST_UNTOLD / 2) {
            heap->untold[kept++] = slot;
            continue;
        }
        block->is_listed = 0;
        if (!address)
            continue;
        count(heap, block);
        block->is_told = 1;
        add_event(heap, (struct event){block->change, block->path, address, block->size, block->weight});
    }
    send_events(heap->events, heap->event_count);
    heap->untold_count = kept, heap->event_count = 0, heap->told_at = heap->now;
    heap->told_peak = heap->bytes > heap->told_peak ? heap->bytes : heap->told_peak;
}

/* Charges a sample to the budget. If that is spent, its class has half as many from now on. */
static void charge(struct heap *heap, unsigned class)
{
    uint64_t cost = class == SMALL_CLASS ? NANOSECONDS_FOR_A_SMALL_ONE : NANOSECONDS_FOR_A_SAMPLE;
    heap->busy_until = (heap->busy_until > heap->now ? heap->busy_until : heap->now) + cost;
    if (heap->busy_until > heap->now + BURST_NANOSECONDS) {
        heap->classes[class].steps += heap->classes[class].steps < COARSEST - FINEST;
        heap->busy_until -= SAMPLES_FOR_A_STEP * cost;
    }
}

static void add_turnover(struct heap *heap, const struct block *block)
{
    __auto_type sum = &heap->turnover[block->path];
    sum->bytes += block->weight;
    if (sum->bytes < VERY_LARGE || sum->bytes < sum->told + sum->told / 32)
        return;
    enum change change = block->change == MAPPED ? MAPPED_IN_ALL : ALLOCATED_IN_ALL;
    add_event(heap, (struct event){change, block->path, 0, block->size, sum->told = sum->bytes});
}

static void remove_block(struct heap *heap, unsigned slot)
{
    struct block *block = &heap->blocks[slot];
    uintptr_t address = atomic_exchange(&heap->addresses[slot], 0);
    if (!--heap->of_kind[kind_of(address)])
        sampled_kinds[kind_of(address) / 64] &= ~(1ull << kind_of(address) % 64);
    heap->living--;
    heap->bytes -= block->is_counted && !is_range(block) ? block->weight : 0;
    for (unsigned at = 0; is_range(block) && at < heap->range_count; at++)
        if (heap->ranges[at] == slot)
            heap->ranges[at] = heap->ranges[--heap->range_count];
    if (block->is_told)
        add_event(heap, (struct event){FREED, 0, address});
    if (block->size >= LEAST_TURNOVER)
        add_turnover(heap, block);
    heap->classes[class_of(block->size)].freed++;
}

static void add_block(struct heap *heap, uintptr_t address, struct block new)
{
    /* It was freed in a way that is not seen. */
    int slot = slot_of(heap, address);
    if (slot >= 0)
        remove_block(heap, slot);
    if ((slot = slot_with(heap, bucket_of(address), 0)) < 0)
        return;
    struct block *block = &heap->blocks[slot];
    if (!block->is_listed)
        heap->untold[heap->untold_count++] = slot;
    *block = new, block->is_listed = 1, block->time = heap->now;
    heap->addresses[slot] = address;
    heap->of_kind[kind_of(address)]++;
    sampled_kinds[kind_of(address) / 64] |= 1ull << kind_of(address) % 64;
    heap->living++;
    if (is_range(block) && heap->range_count < MOST_RANGES)
        heap->ranges[heap->range_count++] = slot;
    /* One that stands for a flood of short-lived blocks would make a peak that never was. */
    if (new.weight == new.size || !heap->classes[class_of(new.size)].steps || new.weight < heap->bytes / 128)
        count(heap, block);
    int is_peak = heap->bytes > heap->told_peak + heap->told_peak / 256 + (4 << FINEST);
    int is_recurring = heap->turnover[new.path].bytes && heap->bytes <= heap->told_peak && new.change != MAPPED;
    int is_large = new.weight == new.size && new.size >= (is_recurring ? VERY_LARGE : LARGE);
    if (is_peak || is_large || heap->untold_count == MOST_UNTOLD || heap->now > heap->told_at + NANOSECONDS_UNTOLD)
        tell(heap);
}

static uint64_t random_below(struct heap *heap, unsigned power)
{
    heap->random = heap->random * 6364136223846793005 + 1442695040888963407 + heap->now;
    return heap->random >> (64 - power);
}

/* Gives the bytes that a block which is due stands for, and draws the next countdown. Evenly spaced
 * samples give a smaller error than independent ones, and chance keeps them out of step with a loop. */
static uint64_t weigh(struct heap *heap, size_t size)
{
    unsigned class = class_of(size);
    __auto_type own = &heap->classes[class];
    for (uint64_t gap = heap->now - own->last; own->steps && gap > QUIET_NANOSECONDS; gap /= 2)
        own->steps--;
    own->last = heap->now;
    if (own->freed) {
        own->freed--;
        charge(heap, class);
    }
    unsigned power = heap->living / SAMPLES_FOR_A_DOUBLING;
    power = FINEST + (power > own->steps ? power : own->steps);
    power = power < COARSEST ? power : COARSEST;
    uint64_t *left = &bytes_left[class], weight = 0;
    uint8_t *drawn = &drawn_for[class];
    if (!*drawn && class + 1 >= power)
        return *left = 0, size;
    if (!*drawn)
        *left = 1 + random_below(heap, *drawn = power);
    /* Each point of the count that falls into the block stands for the bytes up to the next. */
    for (; *left <= size; *drawn = power) {
        weight += 1ull << *drawn;
        if (class + 1 >= power)
            return *left = *drawn = 0, weight > size ? weight : size;
        *left += (3ull << (power - 2)) + random_below(heap, power - 1);
    }
    *left -= size;
    return weight;
}

void sample_block(uintptr_t address, size_t size, enum change change, int is_sure, const void *callers)
{
    static _Atomic uint64_t unsampled;
    struct heap *heap = the_heap;
    unsigned class = class_of(size);
    /* The first few small blocks are not worth the table. */
    if (!samples_heap || (!heap && size < 1 << FINEST && unsampled++ < FIRST_UNSAMPLED)) {
        bytes_left[class] = class < FINEST ? 1 << (FINEST - 1) : 0;
        return;
    }
    int programs_errno = errno;
    if (is_on && (heap || (heap = make_heap())) && lock(heap)) {
        heap->now = quick_clock();
        uint64_t weight = is_sure ? size : weigh(heap, size);
        /* A process that stays small is not worth a stack. */
        int is_small = heap->told_peak + weight < SMALL_PROCESS && size < LEAST_TURNOVER;
        uint16_t path = weight && !is_small ? own_path(&heap->paths, callers, size, heap->now) : 0;
        if (weight)
            add_block(heap, address, (struct block){size, weight, .path = path, .change = change});
        unlock(heap);
    }
    errno = programs_errno;
}

size_t sampled_size(uintptr_t address)
{
    struct heap *heap = the_heap;
    int slot = slot_of(heap, address);
    return slot < 0 ? 0 : heap->blocks[slot].size;
}

void forget_block(uintptr_t address)
{
    struct heap *heap = the_heap;
    if (slot_of(heap, address) < 0)
        return;
    int programs_errno = errno;
    if (lock(heap)) {
        int slot = slot_of(heap, address);
        if (slot >= 0)
            remove_block(heap, slot);
        if (slot >= 0 && heap->blocks[slot].is_told && heap->blocks[slot].size >= VERY_LARGE)
            tell(heap);
        unlock(heap);
    }
    errno = programs_errno;
}

int forget_range(uintptr_t start, size_t size)
{
    struct heap *heap = the_heap;
    int programs_errno = errno, has_found = 0;
    if (!heap || (!heap->range_count && slot_of(heap, start) < 0) || !lock(heap))
        return 0;
    uintptr_t end = start + size;
    for (unsigned at = heap->range_count; at-- > 0;) {
        unsigned slot = heap->ranges[at];
        struct block old = heap->blocks[slot];
        uintptr_t from = heap->addresses[slot], to = from + old.size;
        if (at >= heap->range_count || to <= start || end <= from)
            continue;
        uint64_t below = from < start ? start - from : 0, above = end < to ? to - end : 0;
        heap->blocks[slot].weight -= below + above;
        remove_block(heap, slot);
        has_found = 1;
        if (below)
            add_block(heap, from, (struct block){below, below, .path = old.path, .change = MAPPED});
        if (above)
            add_block(heap, end, (struct block){above, above, .path = old.path, .change = MAPPED});
    }
    if (has_found)
        tell(heap);
    int slot = slot_of(heap, start);
    if (slot >= 0 && heap->blocks[slot].change == MAPPED)
        remove_block(heap, slot), has_found = 1;
    unlock(heap);
    errno = programs_errno;
    return has_found;
}
