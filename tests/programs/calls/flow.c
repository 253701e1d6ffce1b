/* Ways in which control leaves a function. Usage: flow MODE */
#define _GNU_SOURCE
#include "common.h"
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

KEPT void leaf(void) { sink++; }
KEPT void after(void) { sink += 2; }

KEPT void second(void) { sink += 3; leaf(); }
KEPT void first(void) { sink += 4; second(); }
KEPT int sleeper(void) { return usleep(100000); }
KEPT int frames(void) { void *list[16]; return backtrace(list, 16) + 0 * sink; }
KEPT int traced(void) { sink++; return frames(); }
KEPT void *next_puts(void) { return dlsym(RTLD_NEXT, "puts"); }

KEPT int is_odd(long n);
KEPT int is_even(long n) { return n == 0 ? 1 : is_odd(n - 1); }
KEPT int is_odd(long n) { return n == 0 ? 0 : is_even(n - 1); }

KEPT void descend(long n) { if (n > 1) descend(n - 1); sink++; }

KEPT void right(int n);
KEPT void left(int n) { if (n) left(n - 1), right(n - 1); sink++; }
KEPT void right(int n) { if (n) left(n - 1), right(n - 1); sink += 2; }

static sigjmp_buf place;
KEPT void jumper(void) { siglongjmp(place, 1); }
KEPT void middle(void) { jumper(); sink++; }
KEPT int compare(const void *a, const void *b) { return *(const char *)a - *(const char *)b; }
KEPT void lander(void)
{
    char pair[2] = {2, 1};
    if (!sigsetjmp(place, 1))
        middle();
    PAUSE(50);
    qsort(pair, 2, 1, compare);
    sink += pair[0];
}

KEPT void in_child(void) { sink++; }
KEPT pid_t spawn(void) { return fork() + 0 * sink; }

static volatile long handled;
KEPT void in_handler(void) { handled++; }
KEPT void handler(int signal) { in_handler(); sink += signal; }
KEPT void escaper(int signal) { handled++; siglongjmp(place, signal); }
KEPT void busy(long until) { while (handled < until) leaf(); }

static void tick(void (*function)(int), long microseconds)
{
    struct sigaction action = {.sa_handler = function, .sa_flags = SA_ONSTACK};
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &timer, NULL);
}

KEPT void quitter(void) { pthread_exit(NULL); }
KEPT void *worker(void *calls)
{
    for (long i = 0; i < (long)calls; i++)
        leaf();
    quitter();
    return NULL;
}

KEPT void *straggler(void *unused) { PAUSE(300); return unused; }

KEPT void ending(const char *how)
{
    PAUSE(100);
    if (!strcmp(how, "segv")) *(volatile int *)0 = 0;
    if (!strcmp(how, "abort")) abort();
    if (!strcmp(how, "_exit")) _exit(0);
    if (!strcmp(how, "exit")) exit(3);
    printf("%d\n", getpid());
    fflush(stdout);
    pause();
}

int main(int argc, char **argv)
{
    char signal_stack[1 << 16];
    if (MODE("tail")) {
        for (int i = 0; i < 3; i++)
            first(), after();
        sleeper();
        PAUSE(200);
        printf("%d %d\n", traced() >= 4, next_puts() != NULL);
    } else if (MODE("deep-tail")) {
        printf("%d\n", is_even(atol(argv[2])));
        after();
    } else if (MODE("descend")) {
        descend(atol(argv[2]));
        after();
    } else if (MODE("branch")) {
        left(atoi(argv[2]));
    } else if (MODE("longjmp")) {
        lander(), lander(), after();
    } else if (MODE("fork")) {
        for (int i = atoi(argv[2]); i > 0; i--)
            if (spawn() == 0)
                in_child(), _exit(0);
            else
                wait(NULL);
        PAUSE(200);
        after();
    } else if (MODE("signals") || MODE("escape")) {
        /* Above the calls that it interrupts, where it could be taken for their end. */
        sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
        if (!sigsetjmp(place, 1))
            tick(MODE("escape") ? escaper : handler, 200);
        busy(500);
        tick(SIG_IGN, 0);
        after();
        printf("%ld\n", handled);
    } else if (MODE("threads")) {
        pthread_t threads[4];
        for (int round = atoi(argv[2]); round > 0; round--) {
            for (int i = 0; i < 4; i++)
                pthread_create(&threads[i], NULL, worker, (void *)atol(argv[3]));
            for (int i = 0; i < 4; i++)
                pthread_join(threads[i], NULL);
        }
        PAUSE(200);
    } else if (MODE("straggle")) {
        pthread_create(&(pthread_t){0}, NULL, straggler, NULL);
        pthread_exit(NULL);
    } else if (MODE("leaves")) {
        for (long i = atol(argv[2]); i > 0; i--)
            leaf();
    } else if (MODE("end")) {
        leaf();
        ending(argv[2]);
    } else if (MODE("load")) {
        for (int i = 2; i < argc; i++) {
            void *library = dlopen(argv[i], RTLD_NOW);
            ((void (*)(void))dlsym(library, "entry"))();
            dlclose(library);
        }
    }
    return 0;
}
