/* Keeps a record for each thread, and tells perfrig when one starts and ends. */
#include <errno.h>
#include <pthread.h>
#include <sys/resource.h>
#if __has_include(<threads.h>)
#include <threads.h>
#endif

#include "timers.h"

/* At one time. Further ones run unmeasured. */
#define MOST_THREADS 4096

WRAPS(pthread_create);

__thread struct thread *self;

/* malloc() would give each thread an arena that it may never have needed. */
static struct thread threads[MOST_THREADS];
static _Atomic int used;
static pthread_key_t key;
static int has_key;
int has_threads;

static struct thread *take_record(void *routine, void *argument)
{
    for (int at = 0; at < MOST_THREADS && has_key; at++) {
        if (threads[at].is_taken || atomic_exchange(&threads[at].is_taken, 1))
            continue;
        for (int seen = used; seen <= at && !atomic_compare_exchange_weak(&used, &seen, at + 1);)
            continue;
        threads[at].routine = routine;
        threads[at].argument = argument;
        threads[at].stack_top = threads[at].tries_to_unblock = 0;
        threads[at].is_secretly_unblocked = self && self->is_secretly_unblocked;
        return &threads[at];
    }
    return NULL;
}

void for_each_thread(void (*visit)(struct thread *))
{
    for (int at = 0; at < used; at++)
        visit(&threads[at]);
}

/* The exact time is divided in the ratio of the ticks, as getrusage() does. */
void note_end_of(struct thread *thread)
{
    int tid = atomic_exchange(&thread->tid, 0);
    uint64_t exact = tid ? read_clock(thread_clock(tid, EXACT_TOTAL)) : 0;
    if (!exact)
        return;
    uint64_t user = read_clock(thread_clock(tid, TICKED_USER)), total = read_clock(thread_clock(tid, TICKED_TOTAL));
    uint64_t system = total > user ? (unsigned __int128)exact * (total - user) / total : 0;
    struct rusage usage;
    int is_known = tid == syscall(SYS_gettid) && !syscall(SYS_getrusage, RUSAGE_THREAD, &usage);
    write_note(THREAD_ENDED, tid, exact, is_known ? usage.ru_nvcsw + 1 : 0, system);
}

/* It runs however the thread ends: by returning, by pthread_exit() or by being cancelled. */
static void end_thread(void *record)
{
    struct thread *thread = record;
    int programs_errno = errno;
    if (is_measured_process()) {
        delete_timer(thread);
        self = NULL;
        withdraw_signal_stack(thread);
        note_end_of(thread);
        thread->is_taken = 0;
    }
    errno = programs_errno;
}

static void adopt(struct thread *thread, int tid)
{
    thread->tid = tid;
    if (!pthread_setspecific(key, thread))
        start_timer(self = thread);
}

void adopt_first_thread(uintptr_t stack_top)
{
    has_key = !pthread_key_create(&key, end_thread);
    struct thread *thread = take_record(NULL, NULL);
    if (!thread)
        return;
    thread->stack_top = stack_top;
    adopt(thread, syscall(SYS_gettid));
}

/* A child has none of the timers, and the other threads' signal stacks are free to use again. */
void keep_only_this_thread(void)
{
    for (struct thread *thread = threads; thread < threads + used; thread++)
        if (thread->is_taken) {
            thread->timer = thread->tid = 0;
            thread->is_taken = thread == self;
        }
    struct thread *thread = self ? self : take_record(NULL, NULL);
    if (thread)
        adopt(thread, own_pid);
}

static __attribute__((noinline)) void begin_thread(struct thread *thread)
{
    if (!is_on)
        return;
    int programs_errno = errno, tid = syscall(SYS_gettid);
    /* The C library keeps its own record of a thread above the thread's stack. */
    thread->stack_top = (uintptr_t)pthread_self();
    write_note(STARTED, tid, own_pid, 0, 0);
    adopt(thread, tid);
    errno = programs_errno;
}

static struct thread *prepare_thread(void *routine, void *argument)
{
    start_once();
    has_threads = 1;
    return is_measured_process() ? take_record(routine, argument) : NULL;
}

/* It ends in a tail call, so it leaves no frame on the thread's stack. */
static void *run_thread(void *record)
{
    struct thread *thread = record;
    begin_thread(thread);
    return ((void *(*)(void *))thread->routine)(thread->argument);
}

EXPORTED int pthread_create(pthread_t *handle, const pthread_attr_t *attributes, void *(*routine)(void *),
                            void *argument)
{
    struct thread *thread = prepare_thread(routine, argument);
    if (!thread)
        return NEXT(pthread_create)(handle, attributes, routine, argument);
    int error = NEXT(pthread_create)(handle, attributes, run_thread, thread);
    if (error)
        thread->is_taken = 0;
    return error;
}

#if __has_include(<threads.h>)
WRAPS(thrd_create);

static int run_c11_thread(void *record)
{
    struct thread *thread = record;
    begin_thread(thread);
    return ((thrd_start_t)thread->routine)(thread->argument);
}

EXPORTED int thrd_create(thrd_t *handle, thrd_start_t routine, void *argument)
{
    struct thread *thread = prepare_thread(routine, argument);
    if (!thread)
        return NEXT(thrd_create)(handle, routine, argument);
    int result = NEXT(thrd_create)(handle, run_c11_thread, thread);
    if (result != thrd_success)
        thread->is_taken = 0;
    return result;
}
#endif
