/* Uses files badly in one way, or with a second argument as the advice says. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "planted.h"

#define RECORD 16

static int is_healthy;
static char block[1 << 16];

static void need(int is_met)
{
    if (!is_met) {
        perror("files");
        exit(1);
    }
}

OWN_FRAME void write_records(int count)
{
    int file = open("records.dat", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    int size = is_healthy ? sizeof block : RECORD;
    for (long done = 0; done < (long)count * RECORD; done += size)
        need(write(file, block, size) == size); /* at: write_records */
    close(file);
}

OWN_FRAME void read_records(int count)
{
    int file = open("records.dat", O_RDWR | O_CREAT, 0600);
    need(!ftruncate(file, (long)count * RECORD));
    while (read(file, block, is_healthy ? sizeof block : RECORD) > 0) /* at: read_records */
        continue;
    close(file);
}

OWN_FRAME void log_steps(int count)
{
    FILE *log = fopen("steps.log", "w");
    for (int step = 0; step < count; step++) {
        fputs("one more step\n", log);
        if (!is_healthy)
            fflush(log); /* at: log_steps */
    }
    fclose(log);
}

/* For so long, since syncs take very different times on different storage. */
OWN_FRAME void commit(double seconds)
{
    int file = open("ledger.dat", O_WRONLY | O_CREAT | O_TRUNC, 0600), count = 0;
    for (double start = seconds_of(CLOCK_MONOTONIC); count < 40 || seconds_of(CLOCK_MONOTONIC) < start + seconds; count++) {
        need(write(file, block, 2000) == 2000);
        need(!fdatasync(file)); /* at: commit */
        need(count % 1000 || !lseek(file, 0, SEEK_SET));
    }
    close(file);
}

OWN_FRAME void append(int count)
{
    FILE *log = NULL;
    for (int step = 0; step < count; step++) {
        need(log || (log = fopen("energy.txt", "a"))); /* at: append */
        fputs("1.5\n", log);
        if (!is_healthy || step == count - 1)
            fclose(log), log = NULL;
    }
}

OWN_FRAME void probe(int count)
{
    struct stat status;
    char name[64];
    mkdir("frames", 0700);
    for (int frame = 0; frame < count; frame++) {
        sprintf(name, "frames/frame_%d.png", frame);
        need(stat(name, &status)); /* at: probe */
    }
}

OWN_FRAME void scatter(int count)
{
    char name[64];
    mkdir("cells", 0700);
    for (int cell = 0; cell < count; cell++) {
        sprintf(name, "cells/cell_%d.dat", cell);
        int file = open(name, O_WRONLY | O_CREAT, 0600); /* at: scatter */
        need(write(file, block, RECORD) == RECORD && !close(file) && !unlink(name));
    }
}

OWN_FRAME void fill_mapped(long size)
{
    int file = open("field.dat", O_RDWR | O_CREAT, 0600);
    need(!ftruncate(file, size));
    char *field = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    need(field != MAP_FAILED);
    memset(field, 1, size);
}

int main(int count, char **words)
{
    const char *mode = words[1];
    is_healthy = count > 2;
    WORK(0.55);
    if (!strcmp(mode, "tiny-writes"))
        write_records(1000000);
    else if (!strcmp(mode, "tiny-reads"))
        read_records(3000000);
    else if (!strcmp(mode, "flush"))
        log_steps(1000000);
    else if (!strcmp(mode, "sync"))
        is_healthy ? write_records(100000) : commit(1);
    else if (!strcmp(mode, "reopen"))
        append(200000);
    else if (!strcmp(mode, "probe"))
        probe(is_healthy ? 2000 : 1000000);
    else if (!strcmp(mode, "scatter"))
        is_healthy ? write_records(30000) : scatter(30000);
    else if (!strcmp(mode, "mapped"))
        fill_mapped(8 << 20);
    else
        return 2;
}
