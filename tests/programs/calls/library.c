/* A library whose inner function is named by -DINNER. */
#include "common.h"

KEPT static void INNER(void) { sink++; }
KEPT void entry(void) { INNER(); sink++; }
__attribute__((constructor)) KEPT static void begin(void) { sink++; }
