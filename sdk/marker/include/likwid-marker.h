/* LIKWID's macros, for building a marked program where LIKWID is not installed. */
#ifndef PERFRIG_LIKWID_MARKER_H
#define PERFRIG_LIKWID_MARKER_H

#ifdef LIKWID_PERFMON
#include "perfrig-marker.h"
#define PERFRIG_IF_MARKED_(call) call
#else
#define PERFRIG_IF_MARKED_(call)
#endif

/* perfrig needs no setting up and no closing. */
#define LIKWID_MARKER_INIT
#define LIKWID_MARKER_THREADINIT
#define LIKWID_MARKER_CLOSE

#define LIKWID_MARKER_REGISTER(name) PERFRIG_IF_MARKED_(perfrig_region_register(name))
#define LIKWID_MARKER_START(name) PERFRIG_IF_MARKED_(perfrig_region_start(name))
#define LIKWID_MARKER_STOP(name) PERFRIG_IF_MARKED_(perfrig_region_stop(name))
#define LIKWID_MARKER_RESET(name) PERFRIG_IF_MARKED_(perfrig_region_reset(name))
#define LIKWID_MARKER_SWITCH PERFRIG_IF_MARKED_(perfrig_next_group())
#define LIKWID_MARKER_GET(name, length, events, seconds, calls) \
    PERFRIG_IF_MARKED_(perfrig_region_get(name, length, events, seconds, calls))

#endif
