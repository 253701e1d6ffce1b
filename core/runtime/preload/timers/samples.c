/* Copies a thread's registers, stack and Python frames into a note. perfrig unwinds them from outside,
 * since an unwinder in the program may wait for a lock that its own thread holds. */
#include <errno.h>

#include "timers.h"

/* More than any architecture's registers take. */
#define REGISTER_WORDS 64

void copy_stack(struct note *note, struct thread *thread, const ucontext_t *context)
{
    uint64_t *stack = note->data + copy_registers(note->data, context);
    uintptr_t pointer = stack_pointer(context), to_top = thread->stack_top - pointer;
    size_t size = to_top && to_top < settings.stack_bytes ? to_top : settings.stack_bytes;
    note->values[2] = size = copy_own_memory(note->tid, stack, pointer, size);
    note->values[1] |= copy_python_frames(thread, note->tid, (char *)stack + size) << 8;
}

int note_stack(enum table table, uint64_t tag)
{
    struct draft draft;
    struct thread *thread = self;
    int programs_errno = errno, tid = thread ? thread->tid : 0;
    int has_room = tid && is_measured_process() && begin_note(&draft, STACK, tid);
    if (has_room) {
        /* The thread may have little stack left, so the context lies where the copy will go. */
        ucontext_t *context = (ucontext_t *)(draft.note->data + REGISTER_WORDS);
        getcontext(context);
        draft.note->values[0] = tag;
        draft.note->values[1] = table;
        copy_stack(draft.note, thread, context);
        finish_note(&draft);
    }
    errno = programs_errno;
    return has_room;
}
