/* Takes the library out of LD_PRELOAD, and puts it back for a program that will load it. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "follow.h"

#define PRELOAD "LD_PRELOAD="
#define PRELOAD_LENGTH (sizeof PRELOAD - 1)
/* The new environment lies on the caller's stack. */
#define MOST_VARIABLES 2048

struct origin origin = {"perfrig writes the origin here"};

static char *find_entry(char *list)
{
    size_t length = strlen(origin.path);
    for (char *entry = list; (entry = strstr(entry, origin.path)); entry++)
        if ((entry == list || entry[-1] == ':') && (!entry[length] || entry[length] == ':'))
            return entry;
    return NULL;
}

/* It works in place, so that /proc/self/environ and main()'s third argument change too. */
void leave_environment(void)
{
    for (char **variable = environ; variable && *variable; variable++) {
        char *list = *variable + PRELOAD_LENGTH;
        char *entry = strncmp(*variable, PRELOAD, PRELOAD_LENGTH) ? NULL : find_entry(list);
        if (!entry)
            continue;
        size_t length = strlen(origin.path);
        if (entry == list && !entry[length]) {
            memset(*variable, 0, PRELOAD_LENGTH + length);
            for (; *variable; variable++)
                variable[0] = variable[1];
            return;
        }
        /* One colon goes with it. */
        entry -= entry != list;
        size_t rest = strlen(entry + length + 1);
        memmove(entry, entry + length + 1, rest);
        memset(entry + rest, 0, length + 1);
        return;
    }
}

static int start_with_library(char *const environment[], int (*start)(void *, char *const[]), void *call)
{
    size_t count = 0, place = -1;
    for (; environment && environment[count]; count++)
        if (!strncmp(environment[count], PRELOAD, PRELOAD_LENGTH))
            place = count;
    const char *earlier = place < count ? environment[place] : NULL;
    /* Where one perfrig runs under another, the inner one measures the program. */
    int is_taken = earlier && strstr(earlier, FOLLOWER_MARK);
    if (is_taken || count > MOST_VARIABLES || (earlier && strlen(earlier) > LONGEST_PATH) || !count_loading(1))
        return start(call, environment);

    char *longer[count + 2], variable[(earlier ? strlen(earlier) : PRELOAD_LENGTH) + 1 + sizeof origin.path];
    for (size_t at = 0; at < count; at++)
        longer[at] = environment[at];
    longer[count] = longer[count + 1] = NULL;
    longer[earlier ? place : count] = variable;
    /* It comes first, as in the first program, or a preloaded allocator would hide its wrappers. */
    char *end = stpcpy(stpcpy(variable, PRELOAD), origin.path);
    if (earlier)
        stpcpy(stpcpy(end, ":"), earlier + PRELOAD_LENGTH);
    int error = start(call, longer);
    if (error)
        count_loading(-1);
    return error == E2BIG ? start(call, environment) : error;
}

int start_followed(const struct program *program, char *const environment[], int replaces_caller,
                   int (*start)(void *call, char *const environment[]), void *call)
{
    if (!is_following() || !program->file)
        return start(call, environment);
    int programs_errno = errno;
    enum verdict verdict = judge_program(program, &origin);
    if (verdict != MISSING && replaces_caller)
        before_exec();
    int will_load = verdict == SUITED && tolerates_library(environment) && can_reach(&origin);
    errno = programs_errno;
    return will_load ? start_with_library(environment, start, call) : start(call, environment);
}
