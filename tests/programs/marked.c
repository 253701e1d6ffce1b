/* Marked regions that do known amounts. Usage: marked loop PASSES | faults | threads | cost */
#define _GNU_SOURCE
#include <likwid-marker.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Two instructions for each pass. */
static void loop(long passes)
{
    LIKWID_MARKER_START("loop");
#if defined(__aarch64__)
    __asm__ volatile("1: subs %0, %0, 1\n b.ne 1b" : "+r"(passes) : : "cc");
#elif defined(__powerpc64__)
    __asm__ volatile("1: addic. %0, %0, -1\n bne 1b" : "+r"(passes) : : "cr0", "xer");
#else
    __asm__ volatile("1: dec %0\n jnz 1b" : "+r"(passes) : : "cc");
#endif
    LIKWID_MARKER_STOP("loop");
}

static void touch(const char *region, long pages)
{
    long size = pages * getpagesize();
    char *memory = mmap(0, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    LIKWID_MARKER_START(region);
    for (long at = 0; at < size; at += getpagesize())
        ((volatile char *)memory)[at] = 1;
    LIKWID_MARKER_STOP(region);
}

static void *work(void *pages)
{
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    printf("%d/%d ", sched_getcpu(), CPU_COUNT(&set));
    touch("work", (long)pages);
    return 0;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Prints the nanoseconds of a start and stop, and of two reads of the group SOFTWARE. */
static void cost(void)
{
    int leader = -1;
    for (int config = 1; config <= 4; config++) {
        struct perf_event_attr event = {
            .size = sizeof event, .type = 1, .config = config, .exclude_kernel = config < 3,
            .read_format = PERF_FORMAT_GROUP | 3};
        int descriptor = syscall(SYS_perf_event_open, &event, 0, -1, leader, 0);
        leader = leader < 0 ? descriptor : leader;
    }
    for (int round = 0; round < 200; round++) {
        long words[8];
        double start = now();
        for (int call = 0; call < 1000; call++) {
            LIKWID_MARKER_START("cost");
            LIKWID_MARKER_STOP("cost");
        }
        double middle = now();
        for (int call = 0; call < 2000; call++)
            if (read(leader, words, sizeof words) < 0)
                exit(1);
        printf("%f %f\n", (middle - start) / 1000, (now() - middle) / 1000);
    }
}

int main(int argc, char **argv)
{
    LIKWID_MARKER_INIT;
    if (argc > 2)
        loop(atol(argv[2]));
    if (!strcmp(argv[1], "cost"))
        cost();
    if (!strcmp(argv[1], "threads")) {
        work((void *)300);
        for (long pages = 600; pages <= 900; pages += 300) {
            pthread_t thread;
            pthread_create(&thread, 0, work, (void *)pages);
            pthread_join(thread, 0);
        }
    }
    if (!strcmp(argv[1], "faults")) {
        double events[4] = {0}, seconds = 0;
        int length = 4, calls = 0;
        touch("=inner, \"x\"", 50);
        LIKWID_MARKER_RESET("=inner, \"x\"");
        LIKWID_MARKER_START("outer");
        touch("=inner, \"x\"", 1000);
        touch("=inner, \"x\"", 1000);
        LIKWID_MARKER_STOP("outer");
        LIKWID_MARKER_GET("outer", &length, events, &seconds, &calls);
        dprintf(1, "%d %.0f %d\n", length, events[1], calls);
        if (!fork())
            touch("child", 400), _exit(0);
        wait(0);
        LIKWID_MARKER_SWITCH;
        touch("later", 700);
        LIKWID_MARKER_START("unfinished");
        raise(SIGKILL);
    }
    LIKWID_MARKER_CLOSE;
    return 0;
}
