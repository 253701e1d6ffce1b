/* Loads the runtime into a process that has MPI, OpenMP or CUDA's driver, now or after a dlopen(). */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "timers.h"

/* As in injected/src/sites/find.rs. */
struct python {
    uint64_t (*position)(void);
    size_t (*copy)(void *to);
};

static const struct python python = {python_position, copy_own_python_frames};
static void (*watch)(void *address, const char *sites, const struct python *);
/* Where the runtime is to count, or empty. It is not static, so that it is not taken for a constant. */
char sites[64] = "perfrig writes the sites here";
/* The loader's lock is held for all calls but the first. */
static int has_begun, has_tried, is_busy;

static int is_parallel_library(struct dl_phdr_info *object, size_t size, void *unused)
{
    static const char *const starts[] = {"libmpi", "libgomp", "libomp.", "libomp-", "libomp5", "libiomp5", "libcuda.so"};
    const char *slash = strrchr(object->dlpi_name, '/'), *name = slash ? slash + 1 : object->dlpi_name;
    for (size_t at = 0; at < sizeof starts / sizeof *starts; at++)
        if (!strncmp(name, starts[at], strlen(starts[at])))
            return 1;
    return 0;
}

/* The same file that hooks/hooks.c loads, and with the same care. */
static void load_runtime(void)
{
    char link[256], target[256] = "";
    const char *setting = secure_getenv("PERFRIG_RUNTIME");
    if (!setting || strlen(setting) >= sizeof link)
        return;
    char *rest = strcpy(link, setting);
    strsep(&rest, ":");
    char *word = strsep(&rest, ":");
    if (!word || readlink(link, target, sizeof target - 1) < 0 || !strstr(target, word))
        return;
    void *runtime = dlopen(link, RTLD_NOW | RTLD_LOCAL);
    watch = runtime ? dlsym(runtime, "perfrig_watch") : NULL;
    dlerror();
}

static void watch_parallel(void *address)
{
    /* The runtime loads libraries too. */
    if (is_busy)
        return;
    is_busy = 1;
    if (!has_tried && sites[0] && dl_iterate_phdr(is_parallel_library, NULL)) {
        has_tried = 1;
        load_runtime();
    }
    if (watch)
        watch(address, sites, is_python ? &python : NULL);
    is_busy = 0;
}

void begin_watching(void)
{
    has_begun = 1;
    watch_parallel(NULL);
}

/* Each library calls this, if it exists, when it is relocated and its constructors are about to run.
 * A wrapper of dlopen() would change whose search path counts. A program built with -pg has its own. */
EXPORTED void __gmon_start__(void)
{
    int programs_errno = errno;
    if (is_on && has_begun) {
        watch_heap_of_new_files();
        watch_parallel(__builtin_return_address(0));
    }
    errno = programs_errno;
}
