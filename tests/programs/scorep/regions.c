/* Score-P's annotations. The argument names a case. */
#include <pthread.h>
#include <scorep/SCOREP_User.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#define COMMON SCOREP_USER_REGION_TYPE_COMMON
static volatile int sink;

KEPT void work(void) { sink++; }
KEPT void unrecorded(void) { usleep(50000), work(), sink++; }

/* Its last call is a tail call. */
KEPT void step(void)
{
    SCOREP_USER_REGION_DEFINE(handle)
    SCOREP_USER_REGION_BEGIN(handle, "solve", COMMON);
    work();
    SCOREP_USER_REGION_END(handle)
}

KEPT void *steps(void *unused)
{
    SCOREP_USER_REGION_BY_NAME_BEGIN("phase", SCOREP_USER_REGION_TYPE_PHASE)
    for (int i = 0; i < 5; i++)
        step();
    SCOREP_USER_REGION_BY_NAME_END("phase")
    work();
    return unused;
}

KEPT void switch_off(void) { SCOREP_RECORDING_OFF() }
KEPT void switch_on(void) { SCOREP_RECORDING_ON() work(), sink++; }
KEPT void begins(void) { SCOREP_USER_REGION_BY_NAME_BEGIN("timer", COMMON) sink++; }
KEPT void ends(void) { SCOREP_USER_REGION_BY_NAME_END("timer") sink++; }

KEPT void spin(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;)
        for (int i = 0; i < 100000; i++)
            sink++;
}

int main(int count, char **words)
{
    const char *chosen = count > 1 ? words[1] : "";
    char name[400] = "";
    pthread_t thread;
    if (!strcmp(chosen, "nested"))
        steps(NULL);
    if (!strcmp(chosen, "spread")) {
        pthread_create(&thread, NULL, steps, NULL);
        pthread_join(thread, NULL);
        SCOREP_USER_REGION_BY_NAME_BEGIN("forks", COMMON)
        if (fork())
            wait(NULL);
        SCOREP_USER_REGION_BY_NAME_END("forks")
        work();
    }
    if (!strcmp(chosen, "off")) {
        SCOREP_RECORDING_OFF()
        unrecorded();
#pragma omp parallel num_threads(2)
        work();
        printf("%d", (int)SCOREP_RECORDING_IS_ON());
        SCOREP_RECORDING_ON()
        work();
        switch_off();
        unrecorded();
        switch_on();
        printf("%d\n", (int)SCOREP_RECORDING_IS_ON());
    }
    if (!strcmp(chosen, "timer")) {
        begins();
        work();
        ends();
        work();
    }
    if (!strcmp(chosen, "names")) {
        memset(name, 'x', 300);
        SCOREP_USER_REGION_BY_NAME_BEGIN(name, COMMON)
        SCOREP_USER_PARAMETER_INT64("level", 1)
        SCOREP_USER_REGION_BY_NAME_END(name)
        for (int i = 0; i < 40000; i++) {
            sprintf(name, "step %d", i);
            SCOREP_USER_REGION_BY_NAME_BEGIN(name, COMMON)
            SCOREP_USER_REGION_BY_NAME_END(name)
        }
    }
    if (!strcmp(chosen, "spin")) {
        SCOREP_USER_REGION_BY_NAME_BEGIN("busy", COMMON)
        spin();
        SCOREP_USER_REGION_BY_NAME_END("busy")
    }
    return 0;
}
