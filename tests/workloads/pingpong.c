/* Two ranks send 8 bytes to and fro. It prints the nanoseconds for one message, without MPI_Init.
 * With an argument, the messages are non-blocking. */
#include <mpi.h>
#include <stdio.h>

#define ROUNDS 2000000

int main(int count, char **words)
{
    int rank;
    double value = 0;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int message = 0; message < 2 * ROUNDS; message++) {
        MPI_Request request;
        int sends = message % 2 == rank;
        if (count == 1 && sends)
            MPI_Send(&value, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD);
        else if (count == 1)
            MPI_Recv(&value, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else if (sends)
            MPI_Isend(&value, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, &request);
        else
            MPI_Irecv(&value, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, &request);
        if (count > 1)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (rank == 0)
        printf("%.1f\n", 1e9 * (MPI_Wtime() - start) / (2 * ROUNDS));
    return MPI_Finalize();
}
