/* Rank 0 and thread 0 make the others wait, with recording on and off. */
#include <mpi.h>
#include <omp.h>
#include <scorep/SCOREP_User.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
static int rank;
static volatile int sink;

#define MEETING(name) \
    KEPT void name(int milliseconds) \
    { \
        usleep(rank == 0 ? 1000 * milliseconds : 0); \
        MPI_Barrier(MPI_COMM_WORLD); \
        sink++; \
    }

MEETING(hidden)
MEETING(both)
MEETING(shown)

KEPT void uneven(int milliseconds)
{
#pragma omp parallel num_threads(2)
    usleep(omp_get_thread_num() == 0 ? 1000 * milliseconds : 0);
    sink++;
}

KEPT void locked(int milliseconds)
{
#pragma omp parallel num_threads(2)
#pragma omp critical
    usleep(1000 * milliseconds);
    sink++;
}

int main(int count, char **words)
{
    int given;
    MPI_Init_thread(&count, &words, MPI_THREAD_FUNNELED, &given);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* A loop, so that both phases have the same call paths. */
    for (volatile int is_on = 0; is_on < 2; is_on++) {
        if (is_on) {
            SCOREP_RECORDING_ON()
            shown(300);
        } else {
            SCOREP_RECORDING_OFF()
            hidden(500);
        }
        both(is_on ? 200 : 1000);
        uneven(is_on ? 200 : 1000);
        locked(is_on ? 200 : 1000);
    }
    MPI_Finalize();
    return 0;
}
