/* Counts the calls that are timed, and picks those whose stacks perfrig gets. */
#include <errno.h>

#include "files.h"

/* In nanoseconds. */
#define QUICK 4000
#define SLOW 200000
/* What a call takes beyond this is not multiplied by its weight: mostly it has lost its CPU. */
#define LONGEST_WEIGHTED 500000
#define MEAN_UNTIMED 64
/* A rank's stacks come so far apart, but for a first burst. Light files get only half of that. */
#define STACK_GAP 10000000
#define STACK_BURST 64
#define FREQUENT_CALLS 16

__thread int untimed_calls;
static __thread uint32_t seed __attribute__((tls_model("initial-exec")));

static uint32_t random_below(uint32_t limit)
{
    seed = seed * 1664525 + 1013904223;
    return (uint64_t)seed * limit >> 32;
}

struct timing start_timing(void) { return (struct timing){quick_clock(), 1}; }

/* The gaps are random, so that they keep no step with the program's loops. */
struct timing maybe_start_timing(size_t size)
{
    untimed_calls += 4 + random_below(2 * MEAN_UNTIMED - 7);
    return (struct timing){quick_clock(), size < 128 ? MEAN_UNTIMED : MEAN_UNTIMED / 4};
}

static uint32_t counter_of(struct name *name, int index)
{
    uint32_t known = name->counters[index], offset = known ?: allocate(sizeof(struct counter));
    return known || atomic_compare_exchange_strong(&name->counters[index], &known, offset) ? offset : known;
}

static int may_take_stack(uint64_t time, int is_heavy)
{
    uint64_t next = files->next_stack, burst = (uint64_t)STACK_GAP * STACK_BURST / (is_heavy ? 1 : 2);
    return next < time + burst &&
           atomic_compare_exchange_strong(&files->next_stack, &next, (next > time ? next : time) + STACK_GAP);
}

/* A stack stands for the counter's calls since the one before. They thin out as the calls go on. */
static void add(struct file file, enum operation operation, size_t bytes, struct timing timing, uint64_t end)
{
    struct name *name = at_offset(file.name);
    uint32_t offset = file.name ? counter_of(name, counter_index(operation, bytes)) : 0;
    if (!offset) {
        files->uncounted++;
        return;
    }
    struct counter *counter = at_offset(offset);
    uint64_t calls = ++counter->calls, took = timing.weight ? end - timing.start : 0;
    counter->bytes += bytes;
    if (!timing.weight)
        return;
    counter->nanoseconds += took + (timing.weight - 1) * (took < LONGEST_WEIGHTED ? took : LONGEST_WEIGHTED);
    uint8_t quick = name->quick[operation];
    if (took > QUICK || quick < QUICK_RUN)
        name->quick[operation] = took > QUICK ? 0 : quick + 1;
    if (calls < counter->next_stack)
        return;
    counter->next_stack = calls + 1 + random_below(calls < 1ull << 35 ? calls / 16 : 1u << 31);
    int is_heavy = calls >= FREQUENT_CALLS || took > SLOW || bytes >= 128 << 10;
    int is_wanted = is_heavy || (!(name->flags & IS_SYSTEMS) && operation != CLOSE && operation != STATUS);
    uint64_t earlier = counter->with_stacks;
    /* Only its stack tells the program's own mapping from one by which MPI shares memory. */
    int is_needed = operation == MAP_TO_WRITE && calls == 1 && files->names < BUCKETS;
    if (is_wanted && calls > earlier && (is_needed || may_take_stack(end, is_heavy)) &&
        note_stack(FILES, (calls - earlier) << 24 | offset))
        counter->with_stacks = calls;
}

void count_descriptor(int descriptor, enum operation operation, long result, size_t bytes, struct timing timing)
{
    int programs_errno = errno;
    uint64_t end = timing.weight ? quick_clock() : 0;
    if (result >= 0 || programs_errno != EBADF) {
        /* libuv closes by a raw system call. A socket then shows by its first write, or in time. */
        uint32_t known = known_name(descriptor);
        struct name *name = at_offset(known);
        int is_due = known > IGNORED && operation <= WRITE && name->text[0] != '(' &&
                     (random_below(64) == 0 || !name->counters[counter_index(operation, bytes)]);
        if (is_due && !is_still_file(descriptor))
            forget(descriptor, descriptor);
        struct file file = file_of(descriptor);
        if (file.name != IGNORED)
            add(file, operation, bytes, timing, end);
    }
    errno = programs_errno;
}

void count_path(int directory, const char *path, enum operation operation, long result, struct timing timing)
{
    int programs_errno = errno;
    /* After these errors the kernel may not have read the path, so it may be no string. */
    int is_unread = result < 0 && (programs_errno == EFAULT || programs_errno == EINVAL || programs_errno == ENOSYS ||
                                   programs_errno == EBADF || programs_errno == ENAMETOOLONG);
    if (timing.weight && !is_unread && is_counting()) {
        uint64_t end = quick_clock();
        struct file file = file_at(directory, path ?: "");
        if (operation == OPEN)
            remember(result, is_measured_process() ? file : (struct file){UNKNOWN});
        if (file.name != IGNORED)
            add(file, operation, result < 0, timing, end);
    }
    errno = programs_errno;
}

struct closing before_close(int descriptor)
{
    struct closing closing = {0};
    if (known_name(descriptor) > IGNORED && is_counting())
        closing = (struct closing){descriptors[descriptor], start_timing()};
    forget(descriptor, descriptor);
    return closing;
}

void after_close(struct closing closing)
{
    int programs_errno = errno;
    if (closing.file.name > IGNORED && is_counting())
        add(closing.file, CLOSE, 0, closing.timing, quick_clock());
    errno = programs_errno;
}

void count_mapping(int descriptor, size_t size, int is_written)
{
    if (is_counting())
        count_descriptor(descriptor, is_written ? MAP_TO_WRITE : MAP, 0, size, start_timing());
}
