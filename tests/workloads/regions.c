/* Prints the nanoseconds for one parallel region that has nothing to do. */
#include <omp.h>
#include <stdio.h>

#define REGIONS 1000000

int main(void)
{
    double start = omp_get_wtime();
    for (int region = 0; region < REGIONS; region++) {
#pragma omp parallel
        __asm__ volatile("");
    }
    printf("%.1f\n", 1e9 * (omp_get_wtime() - start) / REGIONS);
    return 0;
}
