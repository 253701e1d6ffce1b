/* Rank r sends r + 1 integers to the next. It fails unless there are four ranks. */
#include <mpi.h>

int main(int count, char **words)
{
    int rank, size, out[4] = {0}, in[4];
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size == 4)
        MPI_Sendrecv(out, rank + 1, MPI_INT, (rank + 1) % 4, 0, in, 4, MPI_INT, (rank + 3) % 4, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return size != 4;
}
