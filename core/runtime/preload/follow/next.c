/* Finds the functions that the wrappers stand in for. */
#include <errno.h>

#include "follow.h"

extern struct wrapped __start_wrapped[] __attribute__((visibility("hidden")));
extern struct wrapped __stop_wrapped[] __attribute__((visibility("hidden")));

static void *look_up(const char *name)
{
    void *function = dlsym(RTLD_NEXT, name);
#if defined __x86_64__ && !__GLIBC_PREREQ(2, 36)
    /* An older dlsym() gives the first posix_spawn(), which runs files without "#!" as scripts. */
    if (!__builtin_strcmp(name, "posix_spawn") || !__builtin_strcmp(name, "posix_spawnp"))
        if (function == dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
            function = dlvsym(RTLD_NEXT, name, "GLIBC_2.15");
#endif
    /* Newer C libraries keep these only for older programs, so they have no default version. */
    static const char *const versions[] = {"GLIBC_2.2.5", "GLIBC_2.4", "GLIBC_2.17"};
    for (int at = 0; at < 3 && !function && __builtin_strstr(name, "xstat"); at++)
        function = dlvsym(RTLD_NEXT, name, versions[at]);
    return function;
}

/* Another library's constructor may call a wrapper before find_wrapped() has run. */
void *next_function(struct wrapped *wrapped)
{
    void *function = __atomic_load_n(&wrapped->function, __ATOMIC_RELAXED);
    if (!function) {
        int programs_errno = errno;
        function = look_up(wrapped->name);
        __atomic_store_n(&wrapped->function, function, __ATOMIC_RELAXED);
        errno = programs_errno;
    }
    return function;
}

void find_wrapped(void)
{
    for (struct wrapped *wrapped = __start_wrapped; wrapped < __stop_wrapped; wrapped++)
        next_function(wrapped);
    dlerror();
}
