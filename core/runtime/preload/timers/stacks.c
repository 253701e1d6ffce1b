/* Gives the handler a stack of its own, since a thread's or a coroutine's may be nearly full. */
#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "timers.h"

/* The program's handlers with SA_ONSTACK run on it too. Pages that nobody touches cost nothing. */
#define STACK_SIZE (256 << 10)
#define GUARD_SIZE (64 << 10)
#define HANDLERS_NEED 1536
#define PYTHON_FRAMES_NEED 8192
/* Kernels that do not tell the size of a signal's frame need no more than this. */
#define USUAL_FRAME 4608
#define FRAME_SIZE_ENTRY 51

WRAPS(sigaltstack);

static int has_room(const stack_t *stack)
{
    size_t frame = getauxval(FRAME_SIZE_ENTRY);
    return stack->ss_size >= (frame ? frame : USUAL_FRAME) + HANDLERS_NEED + (is_python ? PYTHON_FRAMES_NEED : 0);
}

static int is_own(const struct thread *thread, const stack_t *stack)
{
    return thread && thread->signal_stack && stack->ss_sp == thread->signal_stack;
}

static char *map_stack(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    long start = syscall(SYS_mmap, NULL, (long)GUARD_SIZE + STACK_SIZE, PROT_NONE, flags, -1, 0L);
    if (start == -1)
        return NULL;
    if (!syscall(SYS_mprotect, start + GUARD_SIZE, (long)STACK_SIZE, PROT_READ | PROT_WRITE))
        return (char *)start + GUARD_SIZE;
    syscall(SYS_munmap, start, (long)GUARD_SIZE + STACK_SIZE);
    return NULL;
}

/* The memory stays with the record, for the next thread. */
int provide_signal_stack(struct thread *thread)
{
    stack_t current;
    if (syscall(SYS_sigaltstack, NULL, &current))
        return 0;
    if (!(current.ss_flags & SS_DISABLE))
        return has_room(&current);
    if (!thread->signal_stack)
        thread->signal_stack = map_stack();
    stack_t own = {.ss_sp = thread->signal_stack, .ss_size = STACK_SIZE};
    return own.ss_sp && !syscall(SYS_sigaltstack, &own, NULL);
}

void withdraw_signal_stack(struct thread *thread)
{
    stack_t current, none = {.ss_flags = SS_DISABLE};
    if (!thread->signal_stack || syscall(SYS_sigaltstack, NULL, &current) || !is_own(thread, &current))
        return;
    /* If the thread ends in a handler on it, no other may have it. */
    if (syscall(SYS_sigaltstack, &none, NULL))
        thread->signal_stack = NULL;
}

/* The program sees no stack where it has set none. */
EXPORTED int sigaltstack(const stack_t *stack, stack_t *earlier)
{
    struct thread *thread = self;
    int is_timed = stack && thread && thread->timer && is_measured_process();
    uint64_t mask = is_timed ? change_mask(SIG_BLOCK, signal_bit(TIMER_SIGNAL)) : 0;
    int result = NEXT(sigaltstack)(stack, earlier), programs_errno = errno;
    if (!result && earlier && is_own(thread, earlier))
        *earlier = (stack_t){.ss_flags = SS_DISABLE};
    if (is_timed && !provide_signal_stack(thread)) {
        uint64_t pending = signal_bit(TIMER_SIGNAL);
        delete_timer(thread);
        syscall(SYS_rt_sigtimedwait, &pending, NULL, &(struct timespec){0}, sizeof pending);
        write_note(UNSAMPLED, thread->tid, SMALL_SIGNAL_STACK, 0, 0);
    }
    if (is_timed)
        change_mask(SIG_SETMASK, mask);
    errno = programs_errno;
    return result;
}
