/* What -llikwid finds. It is static, so that programs run where perfrig is not installed. Its
 * names must be hidden, or each function would find itself in place of perfrig's. */
#include "likwid.h"
#include "perfrig-marker.h"

void likwid_markerInit(void) {}
void likwid_markerThreadInit(void) {}
void likwid_markerClose(void) {}
void likwid_markerNextGroup(void) { perfrig_next_group(); }
int likwid_markerRegisterRegion(const char *name) { return perfrig_region_register(name); }
int likwid_markerStartRegion(const char *name) { return perfrig_region_start(name); }
int likwid_markerStopRegion(const char *name) { return perfrig_region_stop(name); }
int likwid_markerResetRegion(const char *name) { return perfrig_region_reset(name); }

void likwid_markerGetRegion(const char *name, int *length, double *events, double *seconds,
                            int *calls)
{
    perfrig_region_get(name, length, events, seconds, calls);
}
