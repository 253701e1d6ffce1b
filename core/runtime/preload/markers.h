/* The memory that a marked program shares with perfrig. src/preload/markers.rs has the other side. */
#include <stdint.h>

#define MAGIC 0x7065726672696731u
#define NAME_SIZE 256
#define CLAIMS 65536
#define CPU_WORDS 128
#define MOST_SLOTS 8192
#define MOST_ANSWERS 64
/* As a slot's type, it says that perfrig reads the counter. */
#define RELAYED UINT64_MAX

enum problem { TOO_MANY = 1, BAD_NAME = 2, NOT_STARTED = 4 };

/* One perf event. Those of a group stand together, leaders first. */
struct slot {
    uint64_t event, type, config, config1, config2, exclude_kernel, exclude_hv;
    int64_t cpu;      /* -1 if it follows a thread */
    int64_t share_of; /* an event's number, or -1 */
    uint64_t chain;   /* only slots with the same one can be read together */
    double scale;
    uint64_t error; /* errno, if it could not be opened */
    uint64_t serves[CPU_WORDS];
};

struct group {
    uint64_t first_slot, slots, events;
};

struct reading {
    uint64_t count, enabled, running;
};

/* What one thread counted in one region with one group. */
struct record {
    char name[NAME_SIZE];
    uint64_t ready, group, cpu, calls, nanoseconds, is_open;
    uint64_t has_moved; /* from the socket whose counters it reads */
    uint64_t first_start, last_stop;
    struct {
        uint64_t measured;
        struct reading sum;
    } slots[];
};

/* The groups, the slots and the records follow it. */
struct header {
    uint64_t magic, groups, slots, record_size, capacity, used, problems;
    char relay[8]; /* the abstract name of perfrig's socket */
    uint64_t claims[CLAIMS];
};

/* One thread's counters for one group. */
struct counters;

/* As the time enabled, it says that only the difference from the time running is known. */
#define UNTIMED UINT64_MAX

struct counters *counters_open(struct slot *slots, unsigned count);
int counters_has(const struct counters *, unsigned slot);
void counters_switch(struct counters *, int on);
int counters_read(const struct counters *, struct reading *by_slot);
void counters_close(struct counters *, int after_fork);

/* A socket's counter, or -1. */
int shared_open(struct slot *);
int shared_read(int descriptor, struct reading *);

/* Moves a descriptor to a high number, or gives -1. */
int out_of_the_way(int descriptor);

struct question {
    uint32_t group, cpu, shared, is_start;
};

struct answer {
    uint64_t slot; /* within the group */
    struct reading reading;
};

/* A thread's connection to perfrig, or -1. */
int relay_open(const struct header *);
/* A program may have closed it, and have a socket of its own under that number. */
int relay_is_open(const struct header *, int relay);
/* Gives the number of answers. A slot that could not be read has none. */
unsigned relay_ask(int relay, const struct question *, struct answer answers[MOST_ANSWERS]);
/* The only CPU on which this thread may run, or -1. */
int pinned_cpu(void);

/* Each gives 0 or a negative errno, and does nothing unless perfrig is measuring. */
int region_register(const char *name);
int region_start(const char *name);
int region_stop(const char *name);
int region_reset(const char *name);
const struct record *region_record(const char *name, struct group *, const struct slot **first);
void next_group(void);
