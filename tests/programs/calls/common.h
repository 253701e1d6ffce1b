/* Shared by the programs whose call paths the tests know. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#if defined(__clang__)
#define KEPT __attribute__((noinline))
#else
#define KEPT __attribute__((noipa))
#endif

#define MODE(name) (argc > 1 && !strcmp(argv[1], name))

static volatile long sink;

/* Takes this long inside the function that uses it, with no hook in between. */
#define PAUSE(milliseconds) (sink += usleep(1000 * (milliseconds)))
