/* Adds a thread's Python frames to its sample. They are on the heap, and gone a moment later. */
#include <pthread.h>
#include <stdbool.h>

#include "timers.h"

#define WEAK __attribute__((weak, visibility("default")))

/* The loader finds them if the program is Python, or is linked with it. Nothing calls them. */
extern char _PyRuntime[] WEAK, Py_Version[] WEAK, Py_NewRef[] WEAK, PyFrame_GetCode[] WEAK;

extern void *PyGILState_GetThisThreadState(void) WEAK;

static const void *const symbols[] = {_PyRuntime, Py_Version, Py_NewRef, PyFrame_GetCode};

/* python/src/lib.rs has these. */
bool find_interpreter(const void *symbols, int tid, void *out);
size_t capture_python(const void *interpreter, int tid, uint64_t pthread, uint64_t *memo, void *out);
uint64_t hash_python_frames(const void *interpreter, const void *state);

int is_python;
static uint64_t interpreter[32];

void find_python(void)
{
    is_python = _PyRuntime && wants_python() && find_interpreter(symbols, own_pid, interpreter);
}

size_t copy_python_frames(struct thread *thread, int tid, void *to)
{
    return is_python ? capture_python(interpreter, tid, (uintptr_t)pthread_self(), thread->python_memo, to) : 0;
}

size_t copy_own_python_frames(void *to)
{
    uint64_t memo[2] = {0};
    return capture_python(interpreter, syscall(SYS_gettid), (uintptr_t)pthread_self(), memo, to);
}

uint64_t python_position(void)
{
    /* It needs no lock, and gives null in a thread that Python does not know. */
    void *state = PyGILState_GetThisThreadState ? PyGILState_GetThisThreadState() : NULL;
    return state ? hash_python_frames(interpreter, state) : 0;
}
