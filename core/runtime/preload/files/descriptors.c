/* Which file each descriptor is. One that no wrapper has seen being opened is looked up in /proc.
 * A child of vfork() shares this memory, so it only ever forgets. */
#include <fcntl.h>
#include <string.h>

#include "files.h"

/* A signal handler may have little stack. */
#define LONGEST_TARGET 512
#define DELETED " (deleted)"

struct file descriptors[FIRST_DESCRIPTORS];
static struct file working_directory;
static unsigned highest;

void remember(int descriptor, struct file file)
{
    if ((unsigned)descriptor >= FIRST_DESCRIPTORS)
        return;
    descriptors[descriptor] = file;
    if ((unsigned)descriptor > highest)
        highest = descriptor;
}

void forget(unsigned first, unsigned last)
{
    for (unsigned at = first; at < FIRST_DESCRIPTORS && at <= last && (at == first || at <= highest); at++)
        if (descriptors[at].name)
            descriptors[at].name = UNKNOWN;
}

void forget_directory(void) { working_directory.name = UNKNOWN; }

static long read_link(int descriptor, char *target, size_t size)
{
    char link[48] = "/proc/thread-self/cwd", *end = link + strlen("/proc/thread-self/");
    if (descriptor != AT_FDCWD) {
        end = stpcpy(end, "fd/");
        for (unsigned rest = descriptor; rest > 9; rest /= 10)
            end++;
        end[1] = 0;
        for (unsigned rest = descriptor; *end != '/'; rest /= 10)
            *end-- = '0' + rest % 10;
    }
    return syscall(SYS_readlinkat, AT_FDCWD, link, target, size);
}

static __attribute__((noinline)) struct file look_up(int descriptor)
{
    char target[LONGEST_TARGET];
    long length = read_link(descriptor, target, sizeof target - 2), mark = strlen(DELETED);
    if (length <= 0)
        return (struct file){IGNORED};
    target[length] = 0;
    if (length == sizeof target - 2)
        strcpy(strrchr(target, '/') ?: target, "/*");
    else if (length > mark && !strcmp(target + length - mark, DELETED))
        target[length - mark] = 0;
    /* No path can have this name, which is shown without its slash. */
    if (!strncmp(target, "pipe:", 5))
        return find_file((struct file){0}, "/(pipes)", 0);
    int is_file = *target == '/' && strncmp(target, "/memfd:", 7);
    return is_file ? find_file((struct file){0}, target, 0) : (struct file){IGNORED};
}

struct file file_of(int descriptor)
{
    if (known_name(descriptor))
        return descriptors[descriptor];
    struct file file = look_up(descriptor);
    if (is_measured_process())
        remember(descriptor, file);
    return file;
}

/* perfrig's libraries open its memory through its descriptors. */
static int is_perfrigs(const char *path)
{
    return !strncmp(path, settings.path, strrchr(settings.path, '/') + 1 - settings.path);
}

struct file file_at(int directory, const char *path)
{
    if (*path == '/' && path[1] == 'p' && is_perfrigs(path))
        return (struct file){IGNORED};
    if (*path == '/')
        return find_file((struct file){0}, path, 0);
    struct file start = directory == AT_FDCWD ? working_directory : file_of(directory);
    if (directory == AT_FDCWD && !start.name) {
        start = look_up(AT_FDCWD);
        if (is_measured_process())
            working_directory = start;
    }
    return start.name > IGNORED && *path ? find_file(start, path, directory == AT_FDCWD) : start;
}

int is_still_file(int descriptor)
{
    char first;
    return read_link(descriptor, &first, 1) != 1 || first == '/';
}
