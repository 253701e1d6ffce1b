/* Does known amounts of things, for perfrig to measure. Usage: probe MODE [NUMBER] */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static double seconds_of(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static void burn(double seconds)
{
    double end = seconds_of(CLOCK_THREAD_CPUTIME_ID) + seconds;
    while (seconds_of(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int i = 0; i < 10000; i++) {}
}

static void idle(double seconds)
{
    double end = seconds_of(CLOCK_MONOTONIC) + seconds;
    while (seconds_of(CLOCK_MONOTONIC) < end)
        usleep(20000);
}

static void touch(size_t mebibytes)
{
    volatile char *memory = malloc(mebibytes * MIB);
    for (size_t at = 0; at < mebibytes * MIB; at += 4096)
        memory[at] = 1;
}

/* Reads 1 MiB and writes 2. */
static void move_data(void)
{
    static char block[MIB];
    int zero = open("/dev/zero", O_RDWR);
    if (read(zero, block, MIB) + write(zero, block, MIB) + write(zero, block, MIB) != 3 * MIB)
        abort();
}

/* CPU seconds, peak KiB and voluntary switches, by the kernel's account. */
static void print_rusage(void)
{
    struct rusage own, children;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    struct timeval times[] = {own.ru_utime, own.ru_stime, children.ru_utime, children.ru_stime};
    double seconds = 0;
    for (int i = 0; i < 4; i++)
        seconds += times[i].tv_sec + times[i].tv_usec * 1e-6;
    printf("%f %ld %ld\n", seconds, children.ru_maxrss, own.ru_nvcsw + children.ru_nvcsw);
}

/* Each child has a grandchild that lives for 5 ms. */
static void *short_children(void *count)
{
    for (long i = 0; i < (long)count; i++) {
        if (fork() == 0) {
            if (fork() == 0) {
                if (i == 0)
                    touch(64);
                burn(0.005);
                move_data();
                for (int nap = 0; nap < 10; nap++)
                    usleep(100);
            }
            wait(NULL);
            _exit(0);
        }
        wait(NULL);
    }
    return NULL;
}

/* The orphan uses 0.3 s. The program waits for it through a pipe, never through wait(). */
static void orphan(int survives)
{
    int done[2];
    char byte;
    if (pipe(done))
        abort();
    if (fork() == 0) {
        if (fork() == 0) {
            burn(0.3);
            move_data();
            for (int fd = 0; survives && fd <= done[1]; fd++)
                close(fd);
            idle(survives ? 3 : 0);
        }
        _exit(0);
    }
    close(done[1]);
    wait(NULL);
    if (read(done[0], &byte, 1))
        abort();
    idle(0.2);
}

static void *rest(void *unused)
{
    idle(0.6);
    return unused;
}

static volatile sig_atomic_t received;

static void count(int signal)
{
    received += signal > 0;
}

/* Exits with the number of signals that came within half a second of the first. */
static int count_signals(void)
{
    signal(SIGINT, count);
    signal(SIGTERM, count);
    signal(SIGUSR1, count);
    signal(SIGALRM, count);
    idle(0.2);
    printf("%d\n", getpid());
    fflush(stdout);
    for (int waited = 0; !received && waited < 20000; waited++)
        usleep(1000);
    idle(0.5);
    return received;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    double number = argc > 2 ? atof(argv[2]) : 0;
    double start = seconds_of(CLOCK_MONOTONIC);
    pthread_t thread;
    if (!strcmp(mode, "burn")) {
        burn(number);
    } else if (!strcmp(mode, "children")) {
        pthread_create(&thread, NULL, short_children, (void *)(long)number);
        pthread_join(thread, NULL);
        print_rusage();
    } else if (!strcmp(mode, "orphan")) {
        orphan(number);
    } else if (!strcmp(mode, "unwaited")) {
        signal(SIGCHLD, SIG_IGN);
        if (fork() == 0) {
            burn(0.3);
            rest(NULL);
            _exit(0);
        }
        wait(NULL);
    } else if (!strcmp(mode, "abandoned")) {
        signal(SIGCHLD, SIG_IGN);
        int is_child = fork() == 0;
        burn(is_child ? 0.3 : 0);
        idle(number - (seconds_of(CLOCK_MONOTONIC) - start) + 0.1 * is_child);
    } else if (!strcmp(mode, "threads")) {
        touch(32);
        for (int i = 0; i < number; i++)
            pthread_create(&thread, NULL, rest, NULL);
        pthread_exit(NULL);
    } else if (!strcmp(mode, "pair")) {
        fork();
        touch(48);
        rest(NULL);
        wait(NULL);
    } else if (!strcmp(mode, "signals")) {
        if (number)
            setpgid(0, 0);
        return count_signals();
    } else {
        return 64;
    }
    return 0;
}
