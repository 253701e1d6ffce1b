/* Adds a thread's Python frames to its sample. They are on the heap, and gone a moment later. */
#include <pthread.h>
#include <stdbool.h>

#include "timers.h"

#define WEAK __attribute__((weak, visibility("default")))

/* The loader finds them if the program is Python, or is linked with it. Nothing calls them. */
extern char _PyRuntime[] WEAK, Py_Version[] WEAK, Py_NewRef[] WEAK, PyFrame_GetCode[] WEAK;

static const void *const symbols[] = {_PyRuntime, Py_Version, Py_NewRef, PyFrame_GetCode};

/* python/src/lib.rs has these. */
bool is_known_python(const void *symbols, int tid);
size_t capture_python(const void *symbols, int tid, uint64_t pthread, uint64_t *last, void *out);

int is_python;

void find_python(void) { is_python = _PyRuntime && wants_python() && is_known_python(symbols, own_pid); }

size_t copy_python_frames(struct thread *thread, int tid, void *to)
{
    return is_python ? capture_python(symbols, tid, (uintptr_t)pthread_self(), &thread->python_state, to) : 0;
}
