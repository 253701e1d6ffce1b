/* Puts the main thread on the first CPU of PERFRIG_PIN, and each new thread on the next free one. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>

#define MOST 8192

static unsigned cpus[MOST], threads_on[MOST], length, latest;
static uint64_t skip_mask, created;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;

struct launch {
    void *(*routine)(void *);
    void *argument;
    int place; /* -1 for a thread that is skipped */
};

/* A thread that is skipped may run on any CPU of the list. */
static void move_to(int place)
{
    cpu_set_t set[MOST / CPU_SETSIZE];
    CPU_ZERO_S(sizeof set, set);
    for (unsigned at = 0; at < length; at++)
        if (place < 0 || (int)at == place)
            CPU_SET_S(cpus[at], sizeof set, set);
    sched_setaffinity(0, sizeof set, set);
}

static void hold(void) { pthread_mutex_lock(&lock); }
static void release(void) { pthread_mutex_unlock(&lock); }

static void read_list(void)
{
    char *rest = getenv("PERFRIG_PIN"), *skip = getenv("PERFRIG_PIN_SKIP");
    while (rest && *rest >= '0' && *rest <= '9' && length < MOST) {
        cpus[length++] = strtoul(rest, &rest, 10);
        rest += *rest == ',';
    }
    skip_mask = skip ? strtoull(skip, 0, 16) : 0;
    threads_on[0] = 1;
    pthread_atfork(hold, release, release);
}

/* False if the command has narrowed the affinity itself, as taskset does. libgomp may have too. */
static int has_whole_list(void)
{
    cpu_set_t set[MOST / CPU_SETSIZE];
    int whole = 1;
    if (getenv("OMP_PROC_BIND") || getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY") ||
        sched_getaffinity(0, sizeof set, set))
        return 1;
    for (unsigned at = 0; at < length; at++)
        whole &= CPU_ISSET_S(cpus[at], sizeof set, set) != 0;
    return whole;
}

__attribute__((constructor)) static void pin_main_thread(void)
{
    int programs_errno = errno;
    pthread_once(&once, read_list);
    if (length && has_whole_list())
        move_to(0);
    errno = programs_errno;
}

/* Round the list, but past CPUs that have more threads than others, such as the main thread's. */
static int take_place(void)
{
    int place = -1;
    hold();
    if (created >= 64 || !(skip_mask >> created & 1)) {
        for (unsigned step = 1; step <= length; step++)
            if (place < 0 || threads_on[(latest + step) % length] < threads_on[place])
                place = (latest + step) % length;
        threads_on[latest = place]++;
    }
    created++;
    release();
    return place;
}

static void give_up_place(void *place)
{
    hold();
    if (*(int *)place >= 0)
        threads_on[*(int *)place]--;
    release();
}

static void *start_pinned(void *pointer)
{
    struct launch launch = *(struct launch *)pointer;
    void *result;
    move_to(launch.place);
    free(pointer);
    pthread_cleanup_push(give_up_place, &launch.place);
    result = launch.routine(launch.argument);
    pthread_cleanup_pop(1);
    return result;
}

__attribute__((visibility("default")))
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                   void *argument)
{
    __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
    /* Another library's constructor may get here before this one's. */
    pthread_once(&once, read_list);
    struct launch *launch = length ? malloc(sizeof *launch) : 0;
    if (!launch)
        return create(thread, attributes, routine, argument);
    *launch = (struct launch){routine, argument, take_place()};
    int error = create(thread, attributes, start_pinned, launch);
    if (error) {
        give_up_place(&launch->place);
        free(launch);
    }
    return error;
}
