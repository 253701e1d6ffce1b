/* What a link named 'scorep' adds to a program. Score-P's job scripts run the program directly, so it
 * puts the perfrig that built it in its place, and that starts it again.
 *
 * This runs before any constructor, even the C library's, so it makes only system calls. Programs
 * keep it for years: the variable and the words that it gives to perfrig never change. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Its value is the id that the program had at first, which perfrig has taken over. */
#define STARTED "PERFRIG_STARTED="

/* perfrig puts its own path into this section when it links the program. */
extern __attribute__((visibility("hidden"))) const char perfrig_path[];
__asm__(".pushsection .rodata.perfrig_path,\"a\",%progbits\n"
        ".globl perfrig_path\n.hidden perfrig_path\nperfrig_path: .byte 0\n.popsection");

static const char *value_of(char **variables, const char *start)
{
    for (; *variables; variables++)
        for (size_t at = 0; !start[at] || (*variables)[at] == start[at]; at++)
            if (!start[at])
                return *variables + at;
    return NULL;
}

static long number(const char *digits)
{
    unsigned long value = 0;
    while (*digits >= '0' && *digits <= '9')
        value = 10 * value + (*digits++ - '0');
    return value;
}

/* It is asked first, since there is no way back from a perfrig that cannot run on this node. */
static int perfrig_agrees(const char **words, char **variables)
{
    int ends[2];
    char answer = 0;
    if (syscall(SYS_pipe2, ends, 0) != 0)
        return 0;
    long child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        syscall(SYS_dup3, ends[1], 1, 0);
        syscall(SYS_execve, perfrig_path, words, variables);
        syscall(SYS_exit_group, 127);
    }
    syscall(SYS_close, ends[1]);
    if (child > 0) {
        syscall(SYS_read, ends[0], &answer, 1);
        syscall(SYS_wait4, child, NULL, 0, NULL);
    }
    syscall(SYS_close, ends[0]);
    return answer == '1';
}

static void restart(int count, char **arguments, char **variables)
{
    size_t known = 0, kept = 0;
    while (variables[known])
        known++;
    /* The kernel has limited both lists to a quarter of the stack. */
    const char *words[count + 4], *changed[known + 2];
    words[0] = "perfrig", words[1] = "internal-start", words[2] = "ask";
    for (int at = 0; at <= count; at++)
        words[at + 3] = arguments[at];
    if (!perfrig_agrees(words, variables))
        return;

    char started[] = STARTED "0000000000";
    for (long pid = syscall(SYS_getpid), at = sizeof started - 2; pid; pid /= 10)
        started[at--] = '0' + pid % 10;
    for (size_t at = 0; at < known; at++)
        if (!value_of((char *[]){variables[at], NULL}, STARTED))
            changed[kept++] = variables[at];
    changed[kept] = started, changed[kept + 1] = NULL;
    words[2] = "run";
    syscall(SYS_execve, perfrig_path, words, changed);
}

static void begin(int count, char **arguments, char **variables)
{
    int saved = errno;
    const char *started = value_of(variables, STARTED);
    long first = started ? number(started) : -1;
    /* Whoever kills that id means this program, and perfrig cannot pass SIGKILL on. */
    if (first == syscall(SYS_getppid))
        syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    else if (first != syscall(SYS_getpid) && !value_of(variables, "PERFRIG_RUNTIME=") && !getauxval(AT_SECURE))
        restart(count, arguments, variables);
    errno = saved;
}

/* Only glibc gives such a function the program's arguments. */
#ifdef __GLIBC__
__attribute__((used, section(".preinit_array"))) static void (*first)(int, char **, char **) = begin;
#endif
