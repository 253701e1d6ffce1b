/* Has one fault for a report to find, or none. Usage: faults MODE [NUMBER]
 * Every mode goes by the wall clock, so that it takes as long on a busy machine. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif
#ifdef _OPENMP
#include <omp.h>
#endif

enum { MIB = 1 << 20 };
static const double SECONDS = 0.8;
static char block[MIB];
static double start;

__attribute__((no_instrument_function)) static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

#define UNTIL(share) while (now() < start + (share) * SECONDS)

__attribute__((noinline)) static void work(double share)
{
    double end = start + share * SECONDS;
    struct timespec time;
    do {
        for (volatile int i = 0; i < 20000; i++) {}
        clock_gettime(CLOCK_MONOTONIC, &time);
    } while (time.tv_sec + time.tv_nsec * 1e-9 < end);
}

__attribute__((noinline)) static void tiny(volatile int *count)
{
    ++*count;
}

static void *thread(void *unused)
{
    work(1);
    return unused;
}

/* The first rank or thread works all the time, and the others for this share of it. */
static void team(double share)
{
#ifdef WITH_MPI
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    work(rank == 0 ? 1 : share);
    MPI_Barrier(MPI_COMM_WORLD);
#elif defined _OPENMP
#pragma omp parallel
    work(omp_get_thread_num() == 0 ? 1 : share);
#else
    work(share);
#endif
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    double number = argc > 2 ? atof(argv[2]) : 0;
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
#endif
    start = now();
    if (!strcmp(mode, "threads")) {
        pthread_t other;
        for (int i = 1; i < number; i++)
            pthread_create(&other, NULL, thread, NULL);
        work(1);
    } else if (!strcmp(mode, "team")) {
        team(number);
    } else if (!strcmp(mode, "memory")) {
        volatile char *memory = malloc(number * MIB);
        for (size_t at = 0; at < number * MIB; at += 4096)
            memory[at] = 1;
        work(1);
    } else if (!strcmp(mode, "write")) {
        work(0.25);
        UNTIL(1.5) if (write(1, block, MIB / 16) < 0) abort();
    } else if (!strcmp(mode, "drain")) {
        while (read(0, block, MIB / 16) > 0)
            usleep(2000);
    } else if (!strcmp(mode, "tiny")) {
        int count = 0;
        UNTIL(1) for (int i = 0; i < 10000; i++) tiny(&count);
#ifdef WITH_MPI
    } else if (!strcmp(mode, "talk")) {
        for (block[0] = 1; block[0];) {
            block[0] = now() < start + SECONDS;
            MPI_Allreduce(MPI_IN_PLACE, block, MIB, MPI_BYTE, MPI_BAND, MPI_COMM_WORLD);
        }
#endif
    } else {
        abort();
    }
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return 0;
}
