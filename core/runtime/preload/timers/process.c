/* Starts the library in a process, and tells perfrig how the process begins and ends. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "timers.h"

WRAPS(_exit);

/* A sanitizer that is linked into the program defines one of these. */
extern void __asan_init(void) __attribute__((weak, visibility("default")));
extern void __tsan_init(void) __attribute__((weak, visibility("default")));
extern void __sanitizer_set_report_path(void) __attribute__((weak, visibility("default")));

int own_pid;
_Atomic int is_on;
static _Atomic int is_started, has_ended;

int is_measured_process(void) { return is_on && syscall(SYS_getpid) == own_pid; }

int is_following(void)
{
    /* Another library's constructor is starting a program. */
    if (!is_started)
        leave_environment();
    return is_on;
}

/* 0 if it cannot be read. getrusage() would give the peak of an earlier program of this process. */
static uint64_t peak_bytes(void)
{
    static const char key[] = "\nVmHWM:";
    int descriptor = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    char text[512];
    uint64_t kibibytes = 0;
    size_t matched = 0;
    int is_done = 0;
    for (long size; !is_done && (size = syscall(SYS_read, descriptor, text, sizeof text)) > 0;)
        for (char *letter = text; letter < text + size && !is_done; letter++) {
            if (key[matched])
                matched = *letter == key[matched] ? matched + 1 : *letter == '\n';
            else if (*letter >= '0' && *letter <= '9')
                kibibytes = kibibytes * 10 + *letter - '0';
            else
                is_done = *letter == '\n';
        }
    syscall(SYS_close, descriptor);
    return kibibytes << 10;
}

static uint64_t nanoseconds(struct timeval time) { return time.tv_sec * 1000000000ull + time.tv_usec * 1000; }

static void note_usage(enum kind kind)
{
    struct rusage usage;
    uint64_t peak = peak_bytes();
    if (!syscall(SYS_getrusage, RUSAGE_SELF, &usage))
        write_note(kind, own_pid, nanoseconds(usage.ru_utime), nanoseconds(usage.ru_stime), peak);
}

void before_exec(void)
{
    if (is_measured_process())
        note_usage(BEFORE_EXEC);
}

static void end_process(void)
{
    int programs_errno = errno;
    if (is_measured_process() && !atomic_exchange(&has_ended, 1)) {
        for_each_thread(note_end_of);
        note_usage(PROCESS_ENDED);
    }
    errno = programs_errno;
}

static void at_exit(int status, void *unused) { end_process(); }

EXPORTED void _exit(int status)
{
    end_process();
    NEXT(_exit)(status);
    __builtin_unreachable();
}

EXPORTED void _Exit(int status) { _exit(status); }

/* In another namespace, its ids would mean other processes to perfrig. */
static int shares_ids_with_perfrig(void)
{
    struct stat status;
    return !settings.pid_namespace ||
           (!syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &status, 0) &&
            status.st_ino == settings.pid_namespace);
}

static void in_child(void)
{
    if (!is_on)
        return;
    int programs_errno = errno, parent = own_pid;
    own_pid = syscall(SYS_getpid);
    has_ended = 0;
    forget_other_writers();
    forget_timers();
    finish_giving_up();
    is_on = syscall(SYS_getppid) == parent || shares_ids_with_perfrig();
    if (is_on) {
        write_note(STARTED, own_pid, parent, 0, 0);
        keep_only_this_thread();
        begin_heap_of_process();
    }
    errno = programs_errno;
}

static void note_exec(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN), *slash = path ? strrchr(path, '/') : NULL;
    const char *command = slash ? slash + 1 : path ? path : "";
    /* A descriptor's number, or "exe", would say nothing. */
    if (path && (!strncmp(path, "/dev/fd/", 8) || !strncmp(path, "/proc/", 6)) && program_invocation_short_name)
        command = program_invocation_short_name;
    struct draft draft;
    if (!begin_note(&draft, EXEC, own_pid))
        return;
    size_t length = strnlen(command, LONGEST_COMMAND);
    draft.note->values[0] = syscall(SYS_getppid);
    draft.note->values[1] = length;
    draft.note->values[2] = is_python;
    memcpy(draft.note->data, command, length);
    finish_note(&draft);
}

static void start(void)
{
    leave_environment();
    find_wrapped();
    if (!map_memory())
        return;
    count_loading(-1);
    own_pid = syscall(SYS_getpid);
    if (__asan_init || __tsan_init || __sanitizer_set_report_path || is_restricted || !shares_ids_with_perfrig())
        return;
    /* Unlike atexit() in a library, this runs after the destructors of all libraries. */
    if (pthread_atfork(NULL, NULL, in_child) || on_exit(at_exit, NULL) || at_quick_exit(end_process))
        return;
    find_clock();
    is_on = 1;
    find_python();
    note_exec();
    watch_files();
    prepare_timers();
    adopt_first_thread(getauxval(AT_RANDOM));
}

/* Another library's constructor may start threads before this one's turn, as OpenBLAS does. */
void start_once(void)
{
    if (is_started || atomic_exchange(&is_started, 1))
        return;
    int programs_errno = errno;
    start();
    errno = programs_errno;
}

/* By this library's turn, those that the program is linked with have run their constructors. */
__attribute__((constructor)) static void begin(void)
{
    int programs_errno = errno;
    start_once();
    if (is_on) {
        begin_heap();
        begin_watching();
    }
    errno = programs_errno;
}
