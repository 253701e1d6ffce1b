/* Three threads, of which one keeps the others waiting at two barriers. */
#include "common.h"
#include <omp.h>

KEPT void work(int slow) { PAUSE(omp_get_thread_num() == slow ? 200 : 0); }
KEPT void in_task(void) { sink++; }
KEPT void in_inner(void) { sink++; }
KEPT long item(long i) { return i + sink % 1; }

KEPT void uneven(void)
{
#pragma omp parallel num_threads(3)
    {
        work(1);
#pragma omp barrier
        work(0);
    }
    sink++;
}

KEPT long others(void)
{
    long sum = 0;
#pragma omp parallel for schedule(dynamic) num_threads(3)
    for (int i = 0; i < 100; i++)
        sink = item(i);
#pragma omp parallel num_threads(3) reduction(task, + : sum)
#pragma omp single
    for (int i = 0; i < 10; i++) {
#pragma omp task in_reduction(+ : sum)
        in_task(), sum += i;
    }
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
#pragma omp parallel num_threads(2)
    in_inner();
    return sum;
}

int main(int argc, char **argv)
{
    if (MODE("others"))
        return printf("%ld\n", others()) < 0;
    uneven();
    PAUSE(400);
    uneven();
    PAUSE(400);
}
