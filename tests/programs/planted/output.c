/* Ranks that write their results: rank 0 for all, each its own file, or all one file by MPI-IO. */
#include <mpi.h>

#include "planted.h"

OWN_FRAME void dump(const char *name, double seconds)
{
    FILE *out = fopen(name, "w");
    for (double end = seconds_of(CLOCK_THREAD_CPUTIME_ID) + seconds; seconds_of(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int cell = 0; cell < 10000; cell++)
            fprintf(out, "%.15e\n", cell * 1e-7 + end); /* at: dump */
    fclose(out);
}

OWN_FRAME void share(int rank, int count, int size)
{
    static char data[1 << 20];
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "field.bin", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    for (int piece = 0; piece < count; piece++)
        MPI_File_write_at(file, ((long)rank * count + piece) * size, data, size, MPI_BYTE, MPI_STATUS_IGNORE); /* at: share */
    MPI_File_close(&file);
}

int main(int count, char **words)
{
    int rank;
    char name[32];
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    sprintf(name, "result_%d.txt", rank);
    for (int step = 0; step < 10 && !strcmp(words[1], "dump"); step++) {
        WORK(0.1);
        if (count > 2 || rank == 0)
            dump(name, count > 2 ? 0.06 : 0.12);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (!strcmp(words[1], "share"))
        share(rank, atoi(words[2]), atoi(words[3]));
    MPI_Finalize();
}
