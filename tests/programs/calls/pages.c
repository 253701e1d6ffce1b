/* Takes known numbers of page faults. With "close", it puts a file of its own in every descriptor. */
#include "common.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

KEPT void touch(long pages)
{
    long size = getpagesize();
    volatile char *memory = mmap(NULL, pages * size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * size, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++)
        memory[page * size] = 1;
}

KEPT void idle(void) { PAUSE(10); }
KEPT void *worker(void *unused) { touch(300); return unused; }

int main(int argc, char **argv)
{
    pthread_t thread;
    int own = MODE("close") ? open(argv[0], O_RDONLY) : -1;
    for (int file = own + 1; own > 0 && file < 800; file++)
        dup2(own, file);
    touch(1000);
    idle();
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
    if (own > 0)
        puts(lseek(own, 0, SEEK_CUR) == 0 ? "intact" : "read from");
}
