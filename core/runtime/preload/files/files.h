/* Counts the calls on each file, in a table that all of a rank's processes share. It takes no lock, so
 * it works in signal handlers and after a fork. src/preload/timers/files.rs has the other side. */
#include "../timers/timers.h"

enum operation { READ, WRITE, OPEN, CLOSE, SEEK, SYNC, STATUS, CHANGE, MAP, MAP_TO_WRITE, OPERATIONS };

/* Reads and writes have a counter for each class of sizes. */
#define SIZE_CLASSES 4
#define COUNTERS (OPERATIONS + 2 * (SIZE_CLASSES - 1))
#define BUCKETS 4096
#define TABLE_BYTES (8 << 20)
#define SKETCH_BYTES 256

enum { IS_GROUP = 1, IS_SYSTEMS = 2, IS_REST = 4 };

/* Its parts refer to each other by their offsets. */
struct file_table {
    _Atomic uint64_t used, names, uncounted, next_stack, lacks_streams;
    _Atomic uint32_t buckets[BUCKETS];
};

/* One component of a path. Its text follows, and in a group a sketch of the paths that it stands for. */
struct name {
    uint32_t next_in_bucket, parent, hash;
    _Atomic uint32_t children;
    _Atomic uint32_t counters[COUNTERS];
    /* How many calls in a row were quick. */
    uint8_t quick[OPERATIONS];
    uint8_t flags, length;
    char text[];
};

/* A call on a path has no bytes, and counts its failures there. */
struct counter {
    _Atomic uint64_t calls, bytes, nanoseconds, with_stacks, next_stack;
};

/* `hash` is that of the real path, also where `name` is a group's. */
struct file {
    uint32_t name, hash;
};

#define UNKNOWN 0
#define IGNORED 1
#define FIRST_DESCRIPTORS 65536

/* names.c */

extern struct file_table *files;

static inline void *at_offset(uint32_t offset) { return (char *)files + offset; }

/* 0 if the table is full. */
uint32_t allocate(size_t size);
/* Its name is UNKNOWN if the table is full. */
struct file find_file(struct file directory, const char *path, int resolves_parents);

/* descriptors.c */

extern struct file descriptors[FIRST_DESCRIPTORS];

void remember(int descriptor, struct file file);
void forget(unsigned first, unsigned last);
void forget_directory(void);
struct file file_of(int descriptor);
struct file file_at(int directory, const char *path);
/* False if the descriptor was closed behind the library's back, and is now no file. */
int is_still_file(int descriptor);

/* counts.c */

/* Calls that are not timed have no weight. */
struct timing {
    uint64_t start, weight;
};

struct timing start_timing(void);
struct timing maybe_start_timing(size_t size);
void count_descriptor(int descriptor, enum operation operation, long result, size_t bytes, struct timing timing);
/* An open gives its descriptor as the result. */
void count_path(int directory, const char *path, enum operation operation, long result, struct timing timing);

#define QUICK_RUN 16
#define LARGE_CALL (16 << 10)

extern __thread int untimed_calls __attribute__((tls_model("initial-exec")));

static inline int counter_index(enum operation operation, size_t bytes)
{
    if (operation > WRITE)
        return operation + 2 * (SIZE_CLASSES - 1);
    return operation * SIZE_CLASSES + (bytes >= 128) + (bytes >= 4096) + (bytes >= 128 << 10);
}

static inline int is_counting(void) { return files && atomic_load_explicit(&is_on, memory_order_relaxed); }

static inline uint32_t known_name(int descriptor)
{
    return (unsigned)descriptor < FIRST_DESCRIPTORS ? descriptors[descriptor].name : UNKNOWN;
}

/* Reading the clock would double the cost of counting, so most of a run of quick calls are not timed. */
static inline struct timing before_call(uint32_t name, enum operation operation, size_t size)
{
    if (name == UNKNOWN || size >= LARGE_CALL || ((struct name *)at_offset(name))->quick[operation] < QUICK_RUN)
        return start_timing();
    untimed_calls -= size < 128 ? 1 : 4;
    return untimed_calls >= 0 ? (struct timing){0, 0} : maybe_start_timing(size);
}

static inline void after_call(int descriptor, uint32_t name, enum operation operation, long result,
                              struct timing timing)
{
    size_t bytes = operation <= WRITE && result > 0 ? result : 0;
    if (!is_counting())
        return;
    uint32_t offset = timing.weight ? 0 : ((struct name *)at_offset(name))->counters[counter_index(operation, bytes)];
    if (!offset)
        return count_descriptor(descriptor, operation, result, bytes, timing);
    struct counter *counter = at_offset(offset);
    atomic_fetch_add_explicit(&counter->calls, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&counter->bytes, bytes, memory_order_relaxed);
}

/* Makes and counts a call that asks for `size` bytes, and gives its result. */
#define ON_DESCRIPTOR(descriptor, operation, size, call) \
    ({ \
        uint32_t name = known_name(descriptor); \
        int counts = name != IGNORED && is_counting(); \
        struct timing timing = counts ? before_call(name, operation, size) : (struct timing){0, 0}; \
        long result = call; \
        if (counts) \
            after_call(descriptor, name, operation, result, timing); \
        result; \
    })

/* Another thread may get the same number before the call has returned, so it is forgotten first. */
struct closing {
    struct file file;
    struct timing timing;
};

struct closing before_close(int descriptor);
void after_close(struct closing closing);
