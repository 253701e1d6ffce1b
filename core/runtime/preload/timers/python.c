/* Adds a thread's Python frames to its sample. They are on the heap, and gone a moment later. */
#include <pthread.h>
#include <stdbool.h>

#include "timers.h"

#define WEAK __attribute__((weak, visibility("default")))

/* The loader finds them if the program is Python, or is linked with it. Nothing calls them. */
extern char _PyRuntime[] WEAK, Py_Version[] WEAK, Py_NewRef[] WEAK, PyFrame_GetCode[] WEAK;

static const void *const symbols[] = {_PyRuntime, Py_Version, Py_NewRef, PyFrame_GetCode};

/* python/src/lib.rs has these. */
bool find_interpreter(const void *symbols, int tid, void *out);
size_t capture_python(const void *interpreter, int tid, uint64_t pthread, uint64_t *memo, void *out);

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
