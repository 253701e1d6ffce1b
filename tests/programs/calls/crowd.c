/* Usage: crowd THREADS FILES. All threads live at once, and each takes 10 page faults in touch(), which
 * is also a marked region. Then it opens FILES files, and prints its limit on descriptors. */
#include "common.h"
#include <fcntl.h>
#include <perfrig-marker.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

static pthread_barrier_t barrier;

KEPT void touch(volatile char *memory, long size)
{
    for (long page = 0; page < 10; page++)
        memory[page * size] = 1;
}

KEPT void *worker(void *unused)
{
    long size = getpagesize();
    char *memory = mmap(NULL, 10 * size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, 10 * size, MADV_NOHUGEPAGE);
    perfrig_region_start("touch");
    touch(memory, size);
    perfrig_region_stop("touch");
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

int main(int argc, char **argv)
{
    int count = atoi(argv[1]);
    pthread_t threads[count];
    struct rlimit limit;
    pthread_barrier_init(&barrier, NULL, count + 1);
    for (int at = 0; at < count; at++)
        if (pthread_create(&threads[at], NULL, worker, NULL))
            return 1;
    pthread_barrier_wait(&barrier);
    for (int file = 0; file < atoi(argv[2]); file++)
        if (open(argv[0], O_RDONLY) < 0)
            return 2;
    getrlimit(RLIMIT_NOFILE, &limit);
    printf("limit %ld\n", (long)limit.rlim_cur);
    pthread_barrier_wait(&barrier);
    for (int at = 0; at < count; at++)
        pthread_join(threads[at], NULL);
    return waitpid(-1, NULL, __WALL | WNOHANG) == -1 ? 0 : 3;
}
