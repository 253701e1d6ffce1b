/* The library that tells perfrig of processes and threads, and samples them by CPU timers. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "../follow/follow.h"

/* It is ignored by default, so it kills no program that resets its handlers. */
#define TIMER_SIGNAL SIGURG

/* notes.c: the memory that perfrig reads. src/preload/timers/memory.rs has the other side. */

enum sampling { SAMPLE_NOTHING, SAMPLE_KERNEL, SAMPLE_ALL };
enum kind { EXEC = 1, STARTED, THREAD_ENDED, PROCESS_ENDED, BEFORE_EXEC, SAMPLE, UNSAMPLED, STACK, HEAP_EVENTS };
enum mode { USER, SYSTEM_CALL, PAGE_FAULT };
enum obstacle { SIGNAL_IN_USE, SIGNAL_BLOCKED, SMALL_SIGNAL_STACK, NO_TIMER, RESTRICTED };
enum pool { SAMPLES, OTHER_NOTES };
enum table { FILES, HEAP, TABLES };

#define LONGEST_COMMAND 128

struct note {
    uint64_t sequence, kind, pid, tid, time, values[3];
    uint64_t data[];
};

struct draft {
    struct header *header;
    struct note *note;
    _Atomic uint64_t *owner;
};

struct settings {
    char path[48];
    struct file_id memory;
    uint64_t pid_namespace, size, stack_bytes;
    struct {
        uint64_t count, owners, slots, slot_size;
    } pools[2];
    uint64_t tables[TABLES];
};

extern struct settings settings;

int map_memory(void);
void unmap_memory(void);
void forget_other_writers(void);
/* Also gives the period. */
enum sampling wanted_sampling(uint64_t *period);
int wants_python(void);
/* Null unless perfrig has asked for it. It may be used for as long as `is_on` holds. */
void *table_of(enum table table);
int begin_note(struct draft *draft, enum kind kind, int tid);
void finish_note(struct draft *draft);
void write_note(enum kind kind, int tid, uint64_t first, uint64_t second, uint64_t third);

/* process.c */

extern int own_pid;
/* While this is false, the library makes no system calls, and its wrappers change nothing. */
extern _Atomic int is_on;

void start_once(void);
/* False too in the child of vfork() or of a bare clone(). */
int is_measured_process(void);

/* restrictions.c */

extern _Atomic int is_restricted;

/* threads.c */

struct schedule {
    uint64_t random;
    uint64_t cell, period, due;          /* the next sample is due at a random point of its cell */
    uint64_t expiry;                     /* of the timer */
    uint64_t total, user, exact, faults; /* at the last signal */
    int64_t miscounted;                  /* exact time less that of the ticks, since the last sample */
    uint64_t recent, recent_system;      /* fading sums */
    uint64_t unplaced;                   /* system time that passed while the thread was backed off */
    int is_backed_off, watches_kernel;
};

struct thread {
    _Atomic int is_taken, tid;
    _Atomic int timer; /* its id plus one */
    int is_secretly_unblocked, tries_to_unblock;
    void *routine, *argument;
    char *signal_stack;
    uintptr_t stack_top;
    uint64_t python_memo[2];
    struct schedule schedule;
};

extern __thread struct thread *self __attribute__((tls_model("initial-exec")));

extern int has_threads;

void adopt_first_thread(uintptr_t stack_top);
void keep_only_this_thread(void);
void for_each_thread(void (*visit)(struct thread *));
void note_end_of(struct thread *thread);

/* timer.c */

void prepare_timers(void);
void start_timer(struct thread *thread);
void delete_timer(struct thread *thread);
void forget_timers(void);
void on_timer(int signal, siginfo_t *information, void *context);

/* clock.c */

void find_clock(void);
uint64_t quick_clock(void);

/* samples.c */

void copy_stack(struct note *note, struct thread *thread, const ucontext_t *context);
/* Tells perfrig the calling thread's stack, for the entry of a table that `tag` names. It takes about
 * 5 microseconds here and 20 in perfrig, allocates nothing, and keeps errno. False if there was no room. */
int note_stack(enum table table, uint64_t tag);

/* python.c */

/* Whether this library takes all of the process's samples, with their Python frames. */
extern int is_python;

void find_python(void);
/* Gives their size plus one, or 0 if they could not be read. */
size_t copy_python_frames(struct thread *thread, int tid, void *to);
/* The same for the calling thread, outside a signal handler; and a quick hash of those frames. */
size_t copy_own_python_frames(void *to);
uint64_t python_position(void);

/* ../files */

void watch_files(void);
void count_mapping(int descriptor, size_t size, int is_written);

/* heap*.c */

/* The stack from this function's return address on, without its own variables. */
#ifdef __x86_64__
#define CALLERS ((void **)__builtin_dwarf_cfa() - 1)
#else
#define CALLERS __builtin_frame_address(0)
#endif

void begin_heap(void);
/* Also after a fork. */
void begin_heap_of_process(void);
void watch_heap_of_new_files(void);
void note_memory_mapped(void *start, size_t size, int protection, int flags, const void *callers, void *caller);

/* parallel.c */

void begin_watching(void);

/* schedule.c */

struct outcome {
    enum mode mode;
    uint64_t weight; /* 0 for no sample */
};

extern uint64_t tick;

void begin_schedule(struct schedule *schedule, uint64_t period, uint64_t seed);
struct outcome advance_schedule(struct schedule *schedule, enum sampling sampling, uint64_t period,
                                        int is_after_call);

/* context.c: what differs between architectures */

size_t copy_registers(uint64_t *to, const ucontext_t *context);
uintptr_t stack_pointer(const ucontext_t *context);
int is_after_call(const ucontext_t *context, int tid);
/* The number of the system call that the thread is about to make, perhaps again; or -1. */
long coming_call(const ucontext_t *context, int tid, long arguments[2]);
void fail_coming_call(ucontext_t *context, int error);
/* It stops at memory that cannot be read. */
size_t copy_own_memory(int tid, void *to, uintptr_t from, size_t size);

/* restart.c */

void undo_wrong_restart(ucontext_t *context, int tid);

/* actions.c */

int owns_signal(void);
void take_signal(void);
int still_has_handler(void);
void give_up_signal(enum obstacle why);
void finish_giving_up(void);

/* stacks.c */

int provide_signal_stack(struct thread *thread);
void withdraw_signal_stack(struct thread *thread);

/* masks.c */

/* False if the calling thread blocks the timer's signal, and must go on doing so. */
int admit_signal(struct thread *thread);

/* The kernel's clocks of one thread. Only the last is exact: the others count its timer ticks. */
enum thread_clock { TICKED_TOTAL, TICKED_USER, EXACT_TOTAL };

static inline clockid_t thread_clock(int tid, enum thread_clock which)
{
    return (clockid_t)(~(unsigned)tid << 3 | 4 | which);
}

/* Another library's clock_gettime() may lie, or not be ready for this thread. */
static inline uint64_t read_clock(clockid_t clock)
{
    struct timespec time = {0};
    syscall(SYS_clock_gettime, clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static inline uint64_t signal_bit(int signal) { return 1ull << (signal - 1); }

static inline uint64_t change_mask(int how, uint64_t signals)
{
    uint64_t earlier = 0;
    syscall(SYS_rt_sigprocmask, how, &signals, &earlier, sizeof signals);
    return earlier;
}
