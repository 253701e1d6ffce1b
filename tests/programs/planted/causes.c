/* Has one planted cause of slowness. Usage: causes MODE [healthy]
 * A mode that waits prints for how many seconds it did, by its own clock, added up over threads. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "planted.h"

enum { THREADS = 2, ROUNDS = 40, BLOCK = 1 << 16 };
static int healthy;
static double waited[THREADS];
static char block[BLOCK];

pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_spinlock_t table_spin;
static pthread_barrier_t meeting;
static sem_t turn[THREADS];

OWN_FRAME void solve(double seconds)
{
    WORK(seconds); /* at: solve */
}

OWN_FRAME void rehash(void)
{
    WORK(0.015); /* at: rehash */
}

OWN_FRAME void *update(void *thread)
{
    for (int round = 0; round < ROUNDS; round++) {
        if (healthy)
            rehash();
        TIMED(waited[(long)thread], pthread_mutex_lock(&table_lock)); /* at: update */
        if (!healthy)
            rehash();
        pthread_mutex_unlock(&table_lock);
        /* Lets the other thread in. */
        solve(0.001);
    }
    return NULL;
}

OWN_FRAME void *update_spinning(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        if (healthy)
            rehash();
        pthread_spin_lock(&table_spin); /* at: update_spinning */
        if (!healthy)
            rehash();
        pthread_spin_unlock(&table_spin);
    }
    return unused;
}

/* Takes the lock again at once, so that most waiters that are woken find it taken. */
OWN_FRAME void *hog(void *unused)
{
    for (int round = 0; round < 2000; round++) {
        pthread_mutex_lock(&table_lock); /* at: hog */
        solve(0.0001);
        pthread_mutex_unlock(&table_lock);
    }
    return unused;
}

OWN_FRAME void *tally(void *unused)
{
    static volatile long total;
    while (seconds_of(CLOCK_THREAD_CPUTIME_ID) < 0.8) {
        if (healthy)
            solve(0.01);
        for (int item = 0; item < (healthy ? 1 : 10000); item++) {
            pthread_mutex_lock(&table_lock);
            total++;
            pthread_mutex_unlock(&table_lock);
        }
    }
    return unused;
}

OWN_FRAME void fetch(void)
{
    usleep(15000); /* at: fetch */
}

OWN_FRAME void *refresh(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&table_lock); /* at: refresh */
        fetch();
        pthread_mutex_unlock(&table_lock);
        solve(0.001);
    }
    return unused;
}

OWN_FRAME void *take_turns(void *thread)
{
    for (int round = 0; round < ROUNDS; round++) {
        sem_wait(&turn[(long)thread]); /* at: take_turns */
        solve(0.015);
        sem_post(&turn[((long)thread + 1) % THREADS]);
    }
    return NULL;
}

OWN_FRAME void *meet(void *thread)
{
    for (int round = 0; round < ROUNDS / 2; round++) {
        solve(healthy || thread ? 0.05 : 0.002);
        pthread_barrier_wait(&meeting); /* at: meet */
    }
    return NULL;
}

OWN_FRAME void *take_items(void *unused)
{
    for (;;) {
        sem_wait(&turn[1]);
        solve(0.002);
    }
    return unused;
}

OWN_FRAME void give_items(void)
{
    pthread_t taker;
    pthread_create(&taker, NULL, take_items, NULL);
    for (int round = 0; round < 50; round++) {
        usleep(25000); /* at: give_items */
        sem_post(&turn[1]);
    }
}

static void *heartbeat(void *unused)
{
    for (;;)
        usleep(50000);
    return unused;
}

static void *idle(void *unused)
{
    sem_wait(&turn[1]);
    return unused;
}

static void in_threads(void *(*work)(void *))
{
    pthread_t threads[THREADS];
    for (long at = 0; at < THREADS; at++)
        pthread_create(&threads[at], NULL, work, (void *)at);
    for (int at = 0; at < THREADS; at++)
        pthread_join(threads[at], NULL);
}

OWN_FRAME void await_result(void)
{
    TIMED(waited[0], usleep(healthy ? 500 : 20000)); /* at: await_result */
}

OWN_FRAME void await_event(void)
{
    int ends[2];
    struct pollfd event = {.fd = pipe(ends) ? -1 : ends[0], .events = POLLIN};
    TIMED(waited[0], poll(&event, 1, healthy ? 10 : 800)); /* at: await_event */
}

OWN_FRAME void convert(void)
{
    TIMED(waited[0], if (system(healthy ? "true" : "sleep 0.8")) abort()); /* at: convert */
}

OWN_FRAME void append(void)
{
    int file = open("ledger", O_CREAT | O_WRONLY, 0600);
    TIMED(waited[0], flock(file, LOCK_EX)); /* at: append */
}

OWN_FRAME void load(void)
{
    for (ssize_t size = 1; size > 0;)
        TIMED(waited[0], size = read(0, block, BLOCK)); /* at: load */
}

OWN_FRAME void emit(void)
{
    if (write(1, block, BLOCK) < 0) /* at: emit */
        abort();
}

OWN_FRAME void draw(void)
{
    static char noise[1 << 16];
    while (seconds_of(CLOCK_THREAD_CPUTIME_ID) < 0.8)
        syscall(SYS_getrandom, noise, sizeof noise, 0); /* at: draw */
}

int main(int argc, char **argv)
{
#define MODE(name) (argc > 1 && !strcmp(argv[1], name))
    healthy = argc > 2;
    pthread_t helper;
    pthread_spin_init(&table_spin, 0);
    pthread_barrier_init(&meeting, NULL, THREADS);
    sem_init(&turn[0], 0, healthy ? ROUNDS : 1);
    sem_init(&turn[1], 0, healthy ? ROUNDS : 0);
    if (MODE("lock")) {
        in_threads(update);
    } else if (MODE("hogged-lock")) {
        pthread_t others[3];
        for (int at = 0; at < 3; at++)
            pthread_create(&others[at], NULL, hog, NULL);
        hog(NULL);
        for (int at = 0; at < 3; at++)
            pthread_join(others[at], NULL);
    } else if (MODE("brief-lock")) {
        in_threads(tally);
    } else if (MODE("spin")) {
        in_threads(update_spinning);
    } else if (MODE("sleep-in-lock")) {
        in_threads(refresh);
    } else if (MODE("turns")) {
        in_threads(take_turns);
    } else if (MODE("slow-giver")) {
        give_items();
    } else if (MODE("barrier")) {
        in_threads(meet);
    } else if (MODE("sleep")) {
        for (int round = 0; round < ROUNDS; round++) {
            solve(healthy ? 0.02 : 0.01);
            await_result();
        }
    } else if (MODE("poll")) {
        solve(0.6);
        await_event();
    } else if (MODE("child")) {
        solve(0.6);
        convert();
    } else if (MODE("file-lock")) {
        append();
        solve(0.6);
    } else if (MODE("input")) {
        load();
        solve(0.6);
    } else if (MODE("produce")) {
        for (int round = 0; round < ROUNDS; round++) {
            solve(healthy ? 0.02 : 0.003);
            emit();
        }
    } else if (MODE("consume")) {
        while (fread(block, BLOCK, 1, stdin))
            solve(0.02);
    } else if (MODE("kernel")) {
        draw();
    } else if (MODE("serial")) {
#pragma omp parallel
        if (healthy)
            solve(0.7);
        if (!healthy)
            solve(0.8);
    } else if (MODE("helpers")) {
        pthread_create(&helper, NULL, heartbeat, NULL);
        for (int at = 0; at < 20; at++)
            pthread_create(&helper, NULL, idle, NULL);
        solve(0.8);
    } else if (MODE("workers")) {
        for (int at = 0; at < THREADS; at++)
            if (!fork()) {
                solve(0.7);
                return 0;
            }
        while (wait(NULL) > 0) {}
    } else if (MODE("compute")) {
        solve(0.8);
    } else {
        abort();
    }
    if (waited[0] > 0)
        printf("%f\n", waited[0] + waited[1]);
    return 0;
}
