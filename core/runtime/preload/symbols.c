/* LIKWID's names for the marker functions, as C and Fortran call them. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "markers.h"

#pragma GCC visibility push(default)

/* Fortran passes a length in place of a terminator, and pads with blanks. */
static const char *from_fortran(const char *text, int length, char *name)
{
    while (length > 0 && text[length - 1] == ' ')
        length--;
    length = length < 0 ? 0 : length > NAME_SIZE ? NAME_SIZE : length;
    memcpy(name, text, length);
    name[length] = 0;
    return name;
}

#define WITH_NAME(c_name, fortran_name, function)             \
    int c_name(const char *name)                              \
    {                                                         \
        int programs_errno = errno, status = function(name);  \
        errno = programs_errno;                               \
        return status;                                        \
    }                                                         \
    void fortran_name(const char *text, int length)           \
    {                                                         \
        char name[NAME_SIZE + 1];                             \
        c_name(from_fortran(text, length, name));             \
    }

WITH_NAME(likwid_markerRegisterRegion, likwid_markerregisterregion_, region_register)
WITH_NAME(likwid_markerStartRegion, likwid_markerstartregion_, region_start)
WITH_NAME(likwid_markerStopRegion, likwid_markerstopregion_, region_stop)
WITH_NAME(likwid_markerResetRegion, likwid_markerresetregion_, region_reset)

/* A thread is set up by its first region, and results need no saving. These only keep an
 * installed liblikwid from starting a measurement of its own. */
void likwid_markerInit(void) {}
void likwid_markerinit_(void) {}
void likwid_markerThreadInit(void) {}
void likwid_markerthreadinit_(void) {}
void likwid_markerClose(void) {}
void likwid_markerclose_(void) {}
int likwid_markerWriteFile(const char *path) { return (void)path, -ENOTSUP; }

void likwid_markerNextGroup(void) { next_group(); }
void likwid_markernextgroup_(void) { next_group(); }

/* NaN if the calling thread has not counted it. Kinds of core add up before they are scaled. */
static double value_of(const struct record *record, const struct slot *slots, unsigned count,
                       uint64_t event)
{
    double sum = 0, enabled = 0, running = 0, whole = 1;
    int may_lag = 0;
    for (unsigned at = 0; at < count; at++)
        if (slots[at].event == event && record->slots[at].measured) {
            const struct reading *reading = &record->slots[at].sum;
            sum += reading->count * slots[at].scale;
            may_lag = slots[at].type == RELAYED;
            running += reading->running;
            enabled = reading->enabled > enabled ? reading->enabled : enabled;
            if (slots[at].share_of >= 0)
                whole = value_of(record, slots, count, slots[at].share_of);
        }
    return running > 0 ? sum * (enabled > running || may_lag ? enabled / running : 1) / whole : NAN;
}

void likwid_markerGetRegion(const char *name, int *length, double *events, double *time, int *calls)
{
    struct group group = {0};
    const struct slot *slots = NULL;
    const struct record *record = region_record(name, &group, &slots);
    if (time)
        *time = record ? record->nanoseconds * 1e-9 : 0;
    if (calls)
        *calls = record ? record->calls : 0;
    if (length && (!events || *length > (int)group.events))
        *length = events ? group.events : 0;
    for (int event = 0; length && event < *length; event++)
        events[event] = value_of(record, slots, group.slots, event);
}

void likwid_markergetregion_(const char *text, int *length, double *events, double *time,
                             int *calls, int text_length)
{
    char name[NAME_SIZE + 1];
    likwid_markerGetRegion(from_fortran(text, text_length, name), length, events, time, calls);
}
