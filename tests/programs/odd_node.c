/* A ring of ranks. Those on the node that the argument names have more work, and hold 200 MiB. */
#include <mpi.h>

#include "planted/planted.h"

static double halo[1024];
char *table;

OWN_FRAME static void exchange(int rank, int ranks)
{
    int next = (rank + 1) % ranks, before = (rank + ranks - 1) % ranks;
    MPI_Sendrecv_replace(halo, 1024, MPI_DOUBLE, next, 0, before, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    halo[0] = 0;
}

int main(int count, char **words)
{
    int rank, ranks, is_odd = !strcmp(getenv("SLURMD_NODENAME"), words[1]);
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (is_odd)
        table = memset(malloc(200 << 20), 1, 200 << 20);
    for (int step = 0; step < 10; step++) {
        WORK(is_odd ? 0.1 : 0.01);
        exchange(rank, ranks);
    }
    return MPI_Finalize();
}
