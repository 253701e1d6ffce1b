/* Does with files what could mislead or break a library that counts the calls. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <wchar.h>

#include "planted.h"

#define NEED(condition) ((condition) || (fprintf(stderr, "line %d\n", __LINE__), exit(1), 0))

static int shared;

static int create(const char *name) { return open(name, O_WRONLY | O_CREAT, 0640); }

static void put(int file, int count)
{
    while (count--)
        NEED(write(file, "x", 1) == 1);
}

static void *put_many(void *unused)
{
    put(shared, 20000);
    return NULL;
}

static void on_signal(int signal) { put(shared, 1); }

static void *read_for_ever(void *end)
{
    char byte;
    return (void *)read(*(int *)end, &byte, 1);
}

int main(void)
{
    struct stat status;
    char *volatile nowhere = (char *)8;
    NEED(open(nowhere, O_RDONLY) == -1 && errno == EFAULT && stat(nowhere, &status) == -1 && errno == EFAULT);
    NEED(write(77, "x", 1) == -1 && errno == EBADF && close(-1) == -1 && lseek(1 << 20, 0, 0) == -1);
    DIR *volatile none = NULL;
    NEED(closedir(none) == -1 && errno == EINVAL);
    errno = 1234;
    int file = create("first");
    put(file, 3);
    NEED(errno == 1234 && !fstat(file, &status) && (status.st_mode & 0600) == 0600);

    /* Its number becomes a socket's, unseen. */
    int ends[2];
    NEED(!syscall(SYS_close, file) && !socketpair(AF_UNIX, SOCK_STREAM, 0, ends) && ends[0] == file);
    NEED(write(ends[0], &status, sizeof status) > 0);
    put(ends[0], 50);

    pthread_t threads[2];
    void *result;
    NEED(!pthread_create(threads, NULL, read_for_ever, ends) && !usleep(20000) && !pthread_cancel(*threads));
    NEED(!pthread_join(*threads, &result) && result == PTHREAD_CANCELED);

    NEED(!mkdir("inner", 0700) && !chdir("inner"));
    put(create("moved"), 4);
    put(create("../above"), 5);
    NEED(!chdir(".."));
    put(openat(open("inner", O_RDONLY), "./below", O_WRONLY | O_CREAT, 0600), 6);

    int kept = create("kept"), other = create("other");
    if (!vfork())
        _exit(dup2(other, kept) != kept || write(kept, "x", 1) != 1);
    if (!vfork())
        _exit(close(kept) || create("childs") != kept);
    put(kept, 7);
    NEED(dup2(other, kept) == kept);
    put(kept, 7);

    FILE *child = popen("echo", "r");
    NEED(read(file = fileno(child), &status, 1) == 1 && !pclose(child));
    NEED(syscall(SYS_openat, AT_FDCWD, "raw", O_WRONLY | O_CREAT, 0600) == file);
    put(file, 9);

    shared = create("shared");
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    if (!fork())
        _exit(put_many(NULL) != NULL);
    for (int at = 0; at < 2; at++)
        NEED(!pthread_create(&threads[at], NULL, put_many, NULL));
    NEED(!pthread_join(threads[0], NULL) && !pthread_join(threads[1], NULL));
    while (wait(NULL) > 0)
        continue;

    NEED(freopen("wide", "w", stdout) && wprintf(L"wide") == 4 && !fflush(stdout));
    raise(SIGKILL);
}
