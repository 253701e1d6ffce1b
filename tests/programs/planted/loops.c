/* OpenMP programs with one cause each. With a second argument, each is its healthy twin. */
#include <omp.h>

#include "planted.h"

static int is_healthy;
static volatile double cells[4096];

OWN_FRAME static void assemble(double seconds) { WORK(seconds); } /* at: assemble */
OWN_FRAME static void solve(double seconds) { WORK(seconds); } /* at: solve */

OWN_FRAME static void serial(void)
{
    for (int step = 0; step < 10; step++) {
        assemble(is_healthy ? 0.001 : 0.07);
#pragma omp parallel
        solve(is_healthy ? 0.1 : 0.05);
    }
}

OWN_FRAME static void rows(void)
{
    omp_set_schedule(is_healthy ? omp_sched_dynamic : omp_sched_static, 0);
#pragma omp parallel for schedule(runtime) /* at: rows */
    for (int row = 0; row < 100; row++)
        solve(6e-6 * row * row);
}

OWN_FRAME static void scale(void)
{
    for (double end = seconds_of(CLOCK_MONOTONIC) + 1; seconds_of(CLOCK_MONOTONIC) < end;) {
#pragma omp parallel for /* at: scale */
        for (int cell = 0; cell < 64; cell++) {
            cells[64 * cell] *= 2;
            if (is_healthy)
                solve(0.002);
        }
    }
}

OWN_FRAME static void update(void)
{
#pragma omp parallel
    for (int step = 0; step < 50; step++) {
        solve(is_healthy ? 0.02 : 0.001);
#pragma omp critical /* at: update */
        assemble(is_healthy ? 0 : 0.012);
    }
}

OWN_FRAME static void fetch(void)
{
    for (double end = seconds_of(CLOCK_MONOTONIC) + 1; seconds_of(CLOCK_MONOTONIC) < end;)
#pragma omp parallel for schedule(monotonic : dynamic, is_healthy ? 100000 : 1) /* at: fetch */
        for (int cell = 0; cell < 3000000; cell++)
            __asm__ volatile("");
}

/* One thread makes them, and all run them in the barrier. */
OWN_FRAME static void tasks(void)
{
#pragma omp parallel
#pragma omp single
    for (int task = 0; task < 60; task++) {
#pragma omp task
        solve(0.03);
    }
}

/* Each thread has a lock of its own. */
OWN_FRAME static void own_locks(void)
{
#pragma omp parallel
    {
        omp_lock_t lock;
        omp_init_lock(&lock);
        for (double end = seconds_of(CLOCK_THREAD_CPUTIME_ID) + 0.8; seconds_of(CLOCK_THREAD_CPUTIME_ID) < end;)
            for (int turn = 0; turn < 100000; turn++) {
                omp_set_lock(&lock);
                omp_unset_lock(&lock);
            }
    }
}

int main(int count, char **words)
{
    static const struct { const char *name; void (*run)(void); } cases[] = {
        {"serial", serial}, {"schedule", rows}, {"small", scale},
        {"critical", update}, {"chunks", fetch}, {"tasks", tasks}, {"locks", own_locks},
    };
    is_healthy = count > 2;
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++)
        if (!strcmp(words[1], cases[at].name))
            cases[at].run();
    return 0;
}
