/* Programs that use their memory badly. With a second argument, each is its healthy twin. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "planted.h"

#define MIB (1ul << 20)
/* So that the compiler keeps a block and what is written to it. */
#define USE(block) ({ __asm__ volatile("" : : "r"(block) : "memory"); })

static int is_healthy;

IN_CALLER void *filled(void *block, size_t size)
{
    memset(block, 1, size);
    USE(block);
    return block;
}

/* One line, reached by two paths that are equally deep. */
OWN_FRAME static void *new_field(size_t size)
{
    return filled(malloc(size), size); /* at: new_field */
}

OWN_FRAME static void add_pressure(void)
{
    for (int at = 0; at < 12; at++)
        USE(new_field(4 * MIB)); /* at: add_pressure */
}

OWN_FRAME static void add_density(void)
{
    for (int at = 0; at < 6; at++)
        USE(new_field(4 * MIB)); /* at: add_density */
}

OWN_FRAME static void *add_nodes(void *unused)
{
    for (int at = 0; at < 300000; at++) {
        filled(calloc(1, 200), 200); /* at: add_nodes */
        free(filled(malloc(3000), 3000));
    }
    return NULL;
}

OWN_FRAME static char *add_text(void)
{
    char *text = NULL;
    for (size_t size = 0; size < 40 * MIB; size += 256)
        filled((text = realloc(text, size + 256)) + size, 256); /* at: add_text */
    return text;
}

OWN_FRAME static void use_scratch(size_t size) { free(filled(malloc(size), size)); }

/* The peak is neither the first high point nor the end. */
static void owners(void)
{
    pthread_t thread;
    use_scratch(100 * MIB);
    pthread_create(&thread, NULL, add_nodes, NULL);
    add_pressure();
    add_density();
    pthread_join(thread, NULL);
    free(add_text());
    use_scratch(20 * MIB);
}

OWN_FRAME static void map_table(void)
{
    char *table = mmap(NULL, 96 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(table, 16 * MIB);
    filled(mremap(table + 16 * MIB, 80 * MIB, 64 * MIB, 0), 64 * MIB); /* at: map_table */
}

OWN_FRAME static void reserve(void)
{
    filled(malloc(2048 * MIB), 8 * MIB); /* at: reserve */
}

static void reserved(void)
{
    reserve();
    map_table();
    add_density();
    WORK(0.5);
}

/* Hundreds of gigabytes come and go beside a small owner. */
static void flood(void)
{
    add_density();
    for (double end = seconds_of(CLOCK_THREAD_CPUTIME_ID) + 0.5; seconds_of(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int at = 0; at < 10000; at++)
            free(filled(malloc(60000), 1));
}

/* Each child frees what it has inherited, while threads allocate. */
static void forks(void)
{
    pthread_t thread;
    void *inherited = new_field(4 * MIB);
    pthread_create(&thread, NULL, add_nodes, NULL);
    for (int at = 0, status; at < 30; at++) {
        if (!fork()) {
            free(inherited);
            use_scratch(MIB);
            _exit(0);
        }
        if (wait(&status) < 0 || status)
            exit(1);
    }
    pthread_join(thread, NULL);
}

OWN_FRAME static void record_step(size_t size)
{
    for (size_t at = 0; at < size; at += 1024)
        filled(malloc(1024), 1024); /* at: record_step */
}

/* The twin loads as much, and then uses it. */
static void growth(int steps)
{
    if (is_healthy)
        record_step(steps * MIB);
    for (int at = 0; at < steps; at++) {
        if (!is_healthy)
            record_step(MIB);
        WORK(0.008);
    }
}

static void filling(void)
{
    char *results = malloc(160 * MIB);
    for (int at = 0; at < 160; at++) {
        filled(results + at * MIB, MIB);
        WORK(0.008);
    }
}

OWN_FRAME static void smooth(double *cells, size_t count)
{
    for (int round = 0; round < 2; round++)
        for (size_t at = 0; at < count; at++)
            cells[at] = at * 0.5 + round, USE(cells);
}

/* The twin keeps its block. */
OWN_FRAME static void renew(void)
{
    size_t size = 40 * MIB;
    double *cells = NULL;
    for (int step = 0; step < 40; step++) {
        cells = cells ? cells : malloc(size); /* at: renew */
        smooth(cells, size / sizeof *cells);
        if (!is_healthy)
            free(cells), cells = NULL;
    }
}

/* The process stays small. */
OWN_FRAME static void renew_small(void)
{
    void *blocks[8];
    for (int step = 0; step < 400; step++) {
        for (int at = 0; at < 8; at++)
            blocks[at] = filled(malloc(MIB), MIB); /* at: renew_small */
        for (int at = 0; at < 8; at++)
            free(blocks[at]);
    }
}

/* The twin takes its blocks from a pool. */
OWN_FRAME static void churn(void)
{
    static long pool[64][8];
    long *blocks[64];
    for (int round = 0; round < 800000; round++) {
        for (int at = 0; at < 64; at++)
            USE(blocks[at] = is_healthy ? pool[at] : malloc(64)); /* at: churn */
        for (int at = 0; at < 64; at++)
            filled(blocks[at], 64);
        for (int at = 0; at < 64 && !is_healthy; at++)
            free(blocks[at]);
    }
}

int main(int count, char **words)
{
    is_healthy = count > 2;
#define CASE(name, ...) if (!strcmp(words[1], name)) __VA_ARGS__
    CASE("owners", owners());
    CASE("reserved", reserved());
    CASE("flood", flood());
    CASE("forks", forks());
    CASE("growth", growth(160));
    CASE("long-growth", growth(400));
    CASE("filling", filling());
    CASE("renew", renew());
    CASE("renew-small", renew_small());
    CASE("churn", churn());
    return 0;
}
