/* The ranges that a program pushes and pops with NVTX, which loads this library as its tool.
 * A range's number stands for its name together with the ranges around it. */
#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#include "inject.h"

enum { DEEPEST = 64, LONGEST_NAME = 256, MOST_RANGES = 1 << 14, BATCH_BYTES = 1 << 16 };
/* As in nvToolsExt.h and nvtxTypes.h. */
enum { CALLBACKS = 1, CORE = 1, CORE2 = 5, ASCII = 1, WIDE = 2, REGISTERED = 3 };
/* What pushing and popping return without a tool. */
enum { UNTRACKED = -2 };

struct attributes {
    uint64_t skipped[4];
    uint32_t message_type;
    const void *message;
};

struct callbacks {
    size_t size;
    int (*table_of)(int module, void ****table, unsigned *size);
};

static __thread struct open_range {
    const char *domain;
    uint64_t number, start;
} stack[DEEPEST];
static __thread unsigned depth;
static __thread int thread;
/* A thread without a range works for the first thread's, as PyTorch's backward pass does. */
static _Atomic uint64_t first_threads;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct batch ended;
static uint64_t known[2 * MOST_RANGES];
static size_t known_count;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static uint64_t own_range(void)
{
    return depth ? stack[(depth < DEEPEST ? depth : DEEPEST) - 1].number : 0;
}

uint64_t nvtx_range(void)
{
    return depth ? own_range() : first_threads;
}

/* Gives `outer` if there are too many ranges. */
static uint64_t number_of(uint64_t outer, const char *name)
{
    uint64_t number = hash_text(outer, name), *place = &known[number % (2 * MOST_RANGES)];
    pthread_mutex_lock(&lock);
    while (*place && *place != number)
        place = place + 1 < known + 2 * MOST_RANGES ? place + 1 : known;
    if (!*place && known_count++ <= MOST_RANGES) {
        struct batch batch = {0};
        if (known_count <= MOST_RANGES)
            add_line(&batch, 'v', "%" PRIu64 " %" PRIu64 " %s", *place = number, outer, name);
        else
            add_line(&batch, 'w', "%d", MOST_RANGES);
        send_batch(&batch);
    }
    number = *place ? number : outer;
    pthread_mutex_unlock(&lock);
    return number;
}

/* A forked child has a copy of its parent's ranges, and maybe of the lock as it was held. */
static bool is_forked;
static void in_child(void) { is_forked = true; }

static int push(const char *domain, const char *name)
{
    char whole[LONGEST_NAME];
    if (is_forked)
        return UNTRACKED;
    thread = thread ? thread : syscall(SYS_gettid);
    snprintf(whole, sizeof whole, "%s%s%s", domain ? domain : "", domain ? ": " : "", name ? name : "(no name)");
    if (depth < DEEPEST) {
        uint64_t outer = nvtx_range(), number = number_of(outer, whole);
        stack[depth] = (struct open_range){domain, number, number == outer ? 0 : now()};
    }
    depth++;
    if (thread == log_process)
        first_threads = own_range();
    return UNTRACKED;
}

void nvtx_flush(void)
{
    if (is_forked)
        return;
    pthread_mutex_lock(&lock);
    send_batch(&ended);
    pthread_mutex_unlock(&lock);
}

/* Each domain has a stack of its own. */
static int pop(const char *domain)
{
    unsigned at = depth;
    while (at > 0 && at <= DEEPEST && stack[at - 1].domain != domain)
        at--;
    if (at-- == 0 || is_forked)
        return UNTRACKED;
    if (--depth < DEEPEST) {
        pthread_mutex_lock(&lock);
        if (stack[at].start)
            add_line(&ended, 't', "%d %" PRIu64 " %" PRIu64 " %" PRIu64, thread, stack[at].start, now(), stack[at].number);
        if (ended.used > BATCH_BYTES)
            send_batch(&ended);
        pthread_mutex_unlock(&lock);
        memmove(&stack[at], &stack[at + 1], (depth - at) * sizeof *stack);
    }
    if (thread == log_process)
        first_threads = own_range();
    return UNTRACKED;
}

static char *narrow(const wchar_t *text, char out[LONGEST_NAME])
{
    size_t at = 0;
    for (; text && text[at] && at < LONGEST_NAME - 1; at++)
        out[at] = (uint32_t)text[at] < 128 ? text[at] : '?';
    out[at] = 0;
    return out;
}

static int push_described(const char *domain, const struct attributes *range)
{
    char text[LONGEST_NAME];
    uint32_t type = range ? range->message_type : 0;
    return push(domain, type == WIDE                         ? narrow(range->message, text)
                        : type == ASCII || type == REGISTERED ? range->message
                                                              : NULL);
}

/* The handle of a domain, and that of a registered text, is the one copy of its text. */
static const char *keep(const char *text)
{
    static void *kept;
    char *copy = strdup(text ? text : "");
    if (is_forked || !copy)
        return copy;
    pthread_mutex_lock(&lock);
    char **found = tsearch(copy, &kept, (int (*)(const void *, const void *))strcmp);
    const char *handle = found ? *found : copy;
    pthread_mutex_unlock(&lock);
    if (handle != copy)
        free(copy);
    return handle;
}

static const char *keep_wide(const wchar_t *text) { return keep(narrow(text, (char[LONGEST_NAME]){0})); }
static const char *register_text(const char *domain, const char *text) { return (void)domain, keep(text); }
static const char *register_wide(const char *domain, const wchar_t *text) { return (void)domain, keep_wide(text); }
static int push_text(const char *name) { return push(NULL, name); }
static int push_wide(const wchar_t *name) { return push(NULL, narrow(name, (char[LONGEST_NAME]){0})); }
static int push_plain(const struct attributes *range) { return push_described(NULL, range); }
static int pop_plain(void) { return pop(NULL); }

static void prepare(void)
{
    pthread_atfork(NULL, NULL, in_child);
    atexit(nvtx_flush);
}

/* Each library that has NVTX in it calls this. What is not set here does nothing. */
EXPORTED int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t))
{
    static const struct {
        int module;
        unsigned id;
        void *function;
    } all[] = {
        {CORE, 8, push_plain},       {CORE, 9, push_text}, {CORE, 10, push_wide},
        {CORE, 11, pop_plain},       {CORE2, 4, push_described}, {CORE2, 5, pop},
        {CORE2, 10, register_text},  {CORE2, 11, register_wide}, {CORE2, 12, keep},
        {CORE2, 13, keep_wide},
    };
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct callbacks *callbacks = export_table(CALLBACKS);
    if (!callbacks || !read_orders())
        return 0;
    pthread_once(&once, prepare);
    for (size_t at = 0; at < sizeof all / sizeof *all; at++) {
        void ***table;
        unsigned size;
        if (callbacks->table_of(all[at].module, &table, &size) && all[at].id <= size && table[all[at].id])
            *table[all[at].id] = all[at].function;
    }
    return 1;
}
