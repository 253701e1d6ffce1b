/* MPI programs with one cause each. With a second argument, each is its healthy twin. */
#include <mpi.h>

#include "planted.h"

static int rank, ranks, is_healthy;
static double values[1 << 17];

OWN_FRAME static void refine(double seconds) { WORK(seconds); } /* at: refine */
OWN_FRAME static void smooth(double seconds) { WORK(seconds); } /* at: smooth */

OWN_FRAME static void total(void)
{
    MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* at: total */
    values[1] = 0;
}

/* The ranks wait while the late one is in smooth(), which is even. */
static void uneven(int rotates)
{
    for (int step = 0; step < 20; step++) {
        int heavy = rotates ? step % ranks : ranks - 1;
        refine(is_healthy ? 0.02 : rank == heavy ? 0.04 : 0.002);
        smooth(0.04);
        total();
    }
}

OWN_FRAME static void relay(void)
{
    int before = (rank + ranks - 1) % ranks, next = (rank + 1) % ranks;
    for (int step = 0; step < 25; step++) {
        if (is_healthy) {
            refine(0.04);
            MPI_Sendrecv_replace(values, 8, MPI_DOUBLE, next, 0, before, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            continue;
        }
        if (rank || step)
            MPI_Recv(values, 8, MPI_DOUBLE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* at: relay */
        refine(0.025);
        if (next || step < 24)
            MPI_Send(values, 8, MPI_DOUBLE, next, 0, MPI_COMM_WORLD);
    }
}

/* Far more steps than are logged. */
OWN_FRAME static void halo(void)
{
    int other = rank ^ 1;
    for (int step = 0; step < 3000; step++) {
        MPI_Request requests[2];
        MPI_Irecv(values, 512, MPI_DOUBLE, other, step, MPI_COMM_WORLD, requests);
        refine(is_healthy || rank == 0 ? 0.0004 : 0.0001);
        MPI_Isend(values + 512, 512, MPI_DOUBLE, other, step, MPI_COMM_WORLD, requests + 1);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); /* at: halo */
    }
}

OWN_FRAME static void ship(void)
{
    int size = is_healthy ? 1 << 12 : 1;
    if (is_healthy)
        smooth(1);
    for (int sent = 0; sent < 6000000; sent += size) {
        if (rank % 2 == 0)
            MPI_Send(values, size, MPI_DOUBLE, rank + 1, 0, MPI_COMM_WORLD); /* at: ship */
        else
            MPI_Recv(values, size, MPI_DOUBLE, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* The messages are too large to be sent before the root comes. Work after MPI_Finalize is no cause. */
OWN_FRAME static void collect(void)
{
    for (int step = 0; step < 20; step++) {
        refine(is_healthy || rank == 0 ? 0.05 : 0.01);
        MPI_Gather(values, 20000, MPI_DOUBLE, values + 20000, 20000, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    }
}

/* Calls that must not shift the numbers of later messages, or pass for a late sender. */
OWN_FRAME static void mishaps(void)
{
    MPI_Request request;
    MPI_File file;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Irecv(values, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Request_free(&request);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Send(values, 2, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(values, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_File_open(MPI_COMM_SELF, rank ? "one" : "zero", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_iwrite(file, values, 1 << 17, MPI_DOUBLE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

OWN_FRAME static void doze(void)
{
    for (int step = 0; step < 10; step++) {
        if (rank == 0) {
            usleep(100000); /* at: doze */
            MPI_Send(values, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(values, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
}

#define LATE(who, milliseconds, ...) \
    do { \
        MPI_Barrier(MPI_COMM_WORLD); \
        if (rank == (who)) \
            usleep(1000 * (milliseconds)); \
        __VA_ARGS__; \
    } while (0)

/* For two ranks. Each wait state, on a communicator whose ranks are the other way round. */
OWN_FRAME static void states(void)
{
    MPI_Comm back;
    MPI_Request request;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &back);
    LATE(0, 400, rank ? MPI_Recv(values, 1, MPI_DOUBLE, 1, 7, back, MPI_STATUS_IGNORE)
                      : MPI_Send(values, 1, MPI_DOUBLE, 0, 7, back));
    LATE(1, 300, rank ? MPI_Recv(values, 1, MPI_DOUBLE, 1, 8, back, MPI_STATUS_IGNORE)
                      : MPI_Ssend(values, 1, MPI_DOUBLE, 0, 8, back));
    LATE(1, 200, MPI_Barrier(back));
    LATE(0, 250, MPI_Allreduce(values, values + 1, 1, MPI_DOUBLE, MPI_SUM, back));
    LATE(1, 350, MPI_Bcast(values, 1, MPI_DOUBLE, 0, back));
    LATE(1, 150, MPI_Reduce(values, values + 1, 1, MPI_DOUBLE, MPI_SUM, 1, back));
    LATE(1, 180, MPI_Scan(values, values + 1, 1, MPI_DOUBLE, MPI_SUM, back));
    LATE(0, 220, MPI_Ibarrier(back, &request); MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Comm_free(&back);
}

int main(int count, char **words)
{
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    is_healthy = count > 2;
    if (!strcmp(words[1], "uneven") || !strcmp(words[1], "rotating"))
        uneven(words[1][0] == 'r');
    if (!strcmp(words[1], "turns"))
        relay();
    if (!strcmp(words[1], "halo"))
        halo();
    if (!strcmp(words[1], "tiny"))
        ship();
    if (!strcmp(words[1], "end"))
        refine(is_healthy || rank == 0 ? 1.2 : 0.2);
    if (!strcmp(words[1], "gather"))
        collect();
    if (!strcmp(words[1], "mishaps"))
        mishaps();
    if (!strcmp(words[1], "sleep") || !strcmp(words[1], "mishaps"))
        doze();
    if (!strcmp(words[1], "states"))
        states();
    MPI_Finalize();
    if (!strcmp(words[1], "gather") && rank == 1)
        smooth(1);
    return 0;
}
