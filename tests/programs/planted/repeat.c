/* Repeats a loop of kernels.c for a second of CPU time, and prints the seconds of one pass.
 * Usage: repeat KERNEL ELEMENTS */
#include <dlfcn.h>

#include "planted.h"

int main(int count, char **words)
{
    double (*kernel)(int, double *, const double *) = count == 3 ? dlsym(dlopen(0, RTLD_NOW), words[1]) : 0;
    if (!kernel)
        return 2;
    int n = atoi(words[2]);
    double *to = malloc(n * sizeof *to), *from = malloc(n * sizeof *from);
    for (int i = 0; i < n; i++)
        to[i] = from[i] = 1 + i % 7 * 0.125;
    double start = seconds_of(CLOCK_PROCESS_CPUTIME_ID), seconds, passes = 0;
    do {
        for (int pass = 0; pass <= 200000 / n; pass++, passes++)
            kernel(n, to, from);
    } while ((seconds = seconds_of(CLOCK_PROCESS_CPUTIME_ID) - start) < 1);
    printf("%g\n", seconds / passes);
    return 0;
}
