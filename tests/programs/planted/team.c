/* Starts a team of OpenMP's, and then works alone. */
#include <time.h>

int main(void)
{
    volatile long sum = 0;
#pragma omp parallel
    sum++;
    while (clock() < CLOCKS_PER_SEC)
        for (int step = 0; step < 1000000; step++)
            sum++;
    return 0;
}
