/* Two ranks move known numbers of bytes. Usage: mpi [abort|segv|cpus] */
#define _GNU_SOURCE
#include "common.h"
#include <mpi.h>
#include <sched.h>

static int rank, other;
static double out[1000], in[1000];
#define WORLD MPI_COMM_WORLD

KEPT void pairs(void)
{
    MPI_Request requests[40];
    MPI_Status status;
    int index, flag = 0, indices[2];
    if (rank == 0)
        MPI_Send(out, 10, MPI_DOUBLE, 1, 0, WORLD);
    else
        MPI_Recv(in, 1000, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Send(out, 500, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD);
    MPI_Sendrecv(out, 1 + rank, MPI_INT, other, 1, in, 9, MPI_INT, other, 1, WORLD, &status);
    for (int i = 0; i < 20; i++) {
        MPI_Irecv(in + 10 * i, 10, MPI_DOUBLE, other, 2, WORLD, &requests[i]);
        MPI_Isend(out, 3, MPI_DOUBLE, other, 2, WORLD, &requests[20 + i]);
    }
    MPI_Waitall(40, requests, MPI_STATUSES_IGNORE);

    MPI_Recv_init(in, 100, MPI_CHAR, other, 3, WORLD, &requests[0]);
    MPI_Send_init(out, 7, MPI_CHAR, other, 3, WORLD, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    MPI_Waitany(2, requests, &index, &status);
    MPI_Startall(2, requests);
    for (int done = 0; done < 2; done += index)
        MPI_Waitsome(2, requests, &index, indices, MPI_STATUSES_IGNORE);
    MPI_Startall(2, requests);
    while (!flag)
        MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);

    MPI_Irecv(in, 50, MPI_CHAR, other, 4, WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

KEPT void together(void)
{
    int counts[2] = {2, 5}, offsets[2] = {0, 2};
    MPI_Datatype none = MPI_DATATYPE_NULL;
    PAUSE(rank == 0 ? 300 : 0);
    MPI_Barrier(WORLD);
    MPI_Bcast(out, 4, MPI_DOUBLE, 1, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, out, 3, MPI_DOUBLE, MPI_SUM, WORLD);
    MPI_Reduce(out, in, 2, MPI_DOUBLE, MPI_SUM, 0, WORLD);
    MPI_Alltoall(out, 5, MPI_INT, in, 5, MPI_INT, WORLD);
    if (rank == 0)
        MPI_Gatherv(MPI_IN_PLACE, 99, none, in, counts, offsets, MPI_INT, 0, WORLD);
    else
        MPI_Gatherv(out, 5, MPI_INT, NULL, NULL, NULL, none, 0, WORLD);
    MPI_Scatter(out, 3, rank == 0 ? MPI_INT : none, in, 3, MPI_INT, 0, WORLD);
}

KEPT void files(void)
{
    MPI_File file;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 800 * rank, out, 100, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_read_at(file, 1200 * rank, in, 100, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

KEPT void fail(const char *how)
{
    MPI_Barrier(WORLD);
    PAUSE(200);
    if (rank == 1 && !strcmp(how, "abort"))
        MPI_Abort(WORLD, 7);
    if (rank == 1)
        *(volatile int *)0 = 0;
    MPI_Recv(in, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    cpu_set_t cpus;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    other = 1 - rank;
    sched_getaffinity(0, sizeof cpus, &cpus);
    if (MODE("cpus"))
        printf("%d %s\n", CPU_COUNT(&cpus), getenv("OMP_NUM_THREADS"));
    else if (argc > 1)
        fail(argv[1]);
    else
        pairs(), together(), files();
    return MPI_Finalize();
}
