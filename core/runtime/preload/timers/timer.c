/* Each thread's timer and its handler. A timer fires once and only the handler sets it again, so
 * a program that takes the signal behind the library's back gets at most one for each thread. */
#include <errno.h>
#include <sys/resource.h>

#include "timers.h"

/* Each timer counts against the user's limit of pending signals, which the program may need. */
#define LEAST_PENDING_SIGNALS 1024
#define PENDING_SIGNALS_FOR_A_TIMER 8

static uint64_t most_timers;
static _Atomic uint64_t timers;

void prepare_timers(void)
{
    uint64_t period;
    struct timespec resolution;
    struct rlimit limit;
    if (wanted_sampling(&period) == SAMPLE_NOTHING)
        return;
    if (syscall(SYS_clock_getres, thread_clock(0, TICKED_TOTAL), &resolution) ||
        syscall(SYS_prlimit64, 0, RLIMIT_SIGPENDING, NULL, &limit) || limit.rlim_cur < LEAST_PENDING_SIGNALS) {
        write_note(UNSAMPLED, 0, NO_TIMER, 0, 0);
        return;
    }
    tick = resolution.tv_nsec;
    most_timers = limit.rlim_cur / PENDING_SIGNALS_FOR_A_TIMER;
    take_signal();
}

static void set_timer(struct thread *thread)
{
    uint64_t expiry = thread->schedule.expiry;
    struct itimerspec once = {.it_value = {expiry / 1000000000, expiry % 1000000000}};
    int timer = thread->timer;
    if (timer)
        syscall(SYS_timer_settime, timer - 1, TIMER_ABSTIME, &once, NULL);
}

static int create_timer(struct thread *thread)
{
    struct sigevent event = {.sigev_value.sival_ptr = thread, .sigev_signo = TIMER_SIGNAL, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = thread->tid;
    int timer;
    if (timers >= most_timers || syscall(SYS_timer_create, thread_clock(0, TICKED_TOTAL), &event, &timer))
        return 0;
    timers++;
    thread->timer = timer + 1;
    return 1;
}

void delete_timer(struct thread *thread)
{
    int timer = atomic_exchange(&thread->timer, 0);
    if (timer) {
        syscall(SYS_timer_delete, timer - 1);
        timers--;
    }
}

void forget_timers(void) { timers = 0; }

void start_timer(struct thread *thread)
{
    uint64_t period;
    if (!owns_signal() || wanted_sampling(&period) == SAMPLE_NOTHING || !still_has_handler())
        return;
    if (!provide_signal_stack(thread))
        return write_note(UNSAMPLED, thread->tid, SMALL_SIGNAL_STACK, 0, 0);
    if (!create_timer(thread))
        return write_note(UNSAMPLED, thread->tid, NO_TIMER, 0, 0);
    /* Another thread may have taken the signal since, and missed this timer. */
    if (!owns_signal())
        return delete_timer(thread);
    if (!admit_signal(thread))
        write_note(UNSAMPLED, thread->tid, SIGNAL_BLOCKED, 0, 0);
    begin_schedule(&thread->schedule, period, read_clock(CLOCK_MONOTONIC) + thread->tid);
    set_timer(thread);
}

static void write_sample(struct thread *thread, int tid, struct outcome outcome, const ucontext_t *context)
{
    struct draft draft;
    if (!begin_note(&draft, SAMPLE, tid))
        return;
    draft.note->values[0] = outcome.weight;
    draft.note->values[1] = outcome.mode;
    copy_stack(draft.note, thread, context);
    finish_note(&draft);
}

/* All signals are blocked while it runs. */
void on_timer(int signal, siginfo_t *information, void *context)
{
    struct thread *thread = self;
    if (!is_on)
        return;
    int programs_errno = errno, tid = thread ? thread->tid : 0;
    uint64_t period;
    enum sampling sampling = wanted_sampling(&period);
    int is_own = information->si_code == SI_TIMER && information->si_value.sival_ptr == thread;
    if (is_own && tid && sampling != SAMPLE_NOTHING) {
        struct outcome outcome = advance_schedule(&thread->schedule, sampling, period, is_after_call(context, tid));
        if (outcome.weight)
            write_sample(thread, tid, outcome, context);
        set_timer(thread);
    }
    undo_wrong_restart(context, tid ? tid : own_pid);
    errno = programs_errno;
}
