/* The last thread of the last rank has extra work, for which all others wait. */
#include <omp.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include "burn.h"

KEPT void work(int milliseconds) { BURN(milliseconds); }

KEPT void team(void)
{
#pragma omp parallel
    {
        work(omp_get_thread_num() == 1 ? 300 : 100);
        sink++;
    }
    sink++;
}

int main(int argc, char **argv)
{
#ifdef WITH_MPI
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    work(rank == 1 ? 400 : 100);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
#else
    team();
#endif
    return 0;
}
