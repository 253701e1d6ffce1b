/* Keeps descriptors out of the program's way, for the markers and for the call paths' runtime. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "markers.h"

/* Above the descriptors that a program expects to get, and within the usual limit. */
#define FIRST 700

struct request {
    int descriptor, copy;
    struct rlimit limit;
};

/* A preloaded library may wrap fcntl, and need more stack than the cloned process has. */
static int copy_from(int descriptor, long first)
{
    return syscall(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, first);
}

static int copy_with_hard_limit(void *argument)
{
    struct request *request = argument;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){request->limit.rlim_max, request->limit.rlim_max});
    request->copy = copy_from(request->descriptor, request->limit.rlim_cur);
    return 0;
}

/* A process that shares the descriptors has limits of its own, so the program's never change. */
static int copy_past_soft_limit(int descriptor, struct rlimit limit)
{
    struct request request = {descriptor, -1, limit};
    _Alignas(16) char stack[4096];
    sigset_t all, mask;
    /* The program's handlers must not run in it. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    int pid = clone(copy_with_hard_limit, stack + sizeof stack, CLONE_VM | CLONE_FILES | CLONE_VFORK,
                    &request);
    if (pid > 0)
        syscall(SYS_wait4, pid, NULL, __WCLONE, NULL);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return request.copy;
}

/* A program may count on the low numbers, or close and reuse them. The lowest quarter stays its own. */
int copy_out_of_the_way(int low)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    int usual = limit.rlim_cur < 1024 ? limit.rlim_cur : 1024;
    int high = copy_from(low, FIRST);
    if (high < 0 && limit.rlim_cur < limit.rlim_max)
        high = copy_past_soft_limit(low, limit);
    for (int quarters = 2; high < 0 && quarters; quarters--)
        high = copy_from(low, usual * quarters / 4);
    return high;
}

int out_of_the_way(int low)
{
    if (low < 0)
        return -1;
    int high = copy_out_of_the_way(low);
    close(low);
    errno = EMFILE;
    return high;
}
