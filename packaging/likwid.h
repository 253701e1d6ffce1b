/* The marker functions of LIKWID's header, and none of its others. Link with -llikwid. */
#ifndef PERFRIG_LIKWID_H
#define PERFRIG_LIKWID_H

#include "likwid-marker.h"

#ifdef __cplusplus
extern "C" {
#endif

void likwid_markerInit(void);
void likwid_markerThreadInit(void);
void likwid_markerClose(void);
void likwid_markerNextGroup(void);
int likwid_markerRegisterRegion(const char *name);
int likwid_markerStartRegion(const char *name);
int likwid_markerStopRegion(const char *name);
int likwid_markerResetRegion(const char *name);
void likwid_markerGetRegion(const char *name, int *length, double *events, double *seconds,
                            int *calls);

#ifdef __cplusplus
}
#endif

#endif
