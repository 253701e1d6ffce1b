/* Holds known amounts of memory in several ways. Usage: memory MODE MIB [PROCESSES] */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static size_t size;
static int processes = 1;

static void touch(volatile char *memory, int writes)
{
    for (size_t at = 0; at < size; at += 4096)
        if (writes)
            memory[at] = 1;
        else
            (void)memory[at];
}

static char *map(int kind, int file)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, kind, file, 0);
    if (memory == MAP_FAILED)
        abort();
    return memory;
}

static char *own(void)
{
    char *memory = map(MAP_PRIVATE | MAP_ANONYMOUS, -1);
    touch(memory, 1);
    return memory;
}

/* Each child writes to `memory` if asked, and all then stay for a while together. */
static void children(char *memory, int writes, int microseconds)
{
    int ready[2], go[2];
    char byte;
    if (pipe(ready) || pipe(go))
        abort();
    for (int i = 0; i < processes; i++)
        if (!fork()) {
            touch(memory ? memory : own(), writes);
            close(ready[1]), close(go[1]);
            _exit(read(go[0], &byte, 1));
        }
    close(ready[1]);
    if (read(ready[0], &byte, 1))
        abort();
    usleep(microseconds);
    close(go[1]);
    while (wait(NULL) > 0) {}
}

/* Instrumented, the two make 2^depth call paths. */
static void right(int depth);
__attribute__((noinline)) static void left(int depth)
{
    if (depth)
        left(depth - 1), right(depth - 1);
    __asm__ volatile("");
}
__attribute__((noinline)) static void right(int depth)
{
    if (depth)
        right(depth - 1), left(depth - 1);
    __asm__ volatile("nop");
}

int main(int argc, char **argv)
{
    const char *mode = argv[1];
    size = (size_t)atoi(argv[2]) << 20;
    processes = argc > 3 ? atoi(argv[3]) : 1;
    if (!strcmp(mode, "inherit")) {
        children(own(), 0, 1500000);
    } else if (!strcmp(mode, "copy")) {
        children(own(), 1, 1500000);
    } else if (!strcmp(mode, "share")) {
        children(map(MAP_SHARED | MAP_ANONYMOUS, -1), 1, 1500000);
    } else if (!strcmp(mode, "burst")) {
        usleep(1100000);
        children(NULL, 1, 0);
    } else if (!strcmp(mode, "forks")) {
        own();
        for (int i = 0; i < processes; i++, wait(NULL))
            if (!fork())
                _exit(0);
    } else if (!strcmp(mode, "scan")) {
        usleep(1100000);
        touch(map(MAP_SHARED, open("data", O_RDWR)), 0);
    } else if (!strcmp(mode, "file")) {
        touch(map(MAP_SHARED, open("data", O_RDWR)), 0);
        usleep(1500000);
    } else if (!strcmp(mode, "paths")) {
        own();
        left(17);
        usleep(600000);
    } else if (!strcmp(mode, "hold")) {
        own();
        usleep(1000000);
    } else {
        abort();
    }
    return 0;
}
