#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "inject.h"

enum { LONGEST_NAME = 8000, LONGEST_LINE = LONGEST_NAME + 100, NAMES = 4096 };

char *log_path;
int log_process;
/* Once a line is lost, none follows. perfrig then misses the last, and says so. */
static atomic_bool is_broken;
static _Atomic uint64_t named[NAMES];

void add_line(struct batch *batch, char tag, const char *format, ...)
{
    if (batch->size - batch->used < 2 * LONGEST_LINE) {
        size_t size = 2 * (batch->size + LONGEST_LINE);
        char *text = realloc(batch->text, size);
        if (!text) {
            is_broken = true;
            return;
        }
        batch->text = text, batch->size = size;
    }
    va_list values;
    va_start(values, format);
    char *end = batch->text + batch->used;
    end += sprintf(end, "%c %d ", tag, log_process);
    vsnprintf(end, LONGEST_LINE, format, values);
    va_end(values);
    end += strcspn(end, "\n");
    *end++ = '\n';
    batch->used = end - batch->text;
}

uint64_t hash_text(uint64_t start, const char *text)
{
    uint64_t hash = 0xcbf29ce484222325 ^ start;
    for (const char *at = text; *at; at++)
        hash = (hash ^ (uint8_t)*at) * 0x100000001b3;
    return hash;
}

uint64_t add_name(struct batch *batch, const char *name)
{
    name = name ? name : "(no name)";
    uint64_t hash = hash_text(0, name);
    if (atomic_exchange(&named[hash % NAMES], hash) != hash) {
        /* At once, since another thread's batch may overtake this one. */
        add_line(batch, 'n', "%" PRIu64 " %.*s", hash, LONGEST_NAME, name);
        send_batch(batch);
    }
    return hash;
}

/* Writing past the program's limit would get it killed. */
static bool has_room(int file, size_t bytes)
{
    struct rlimit limit;
    struct stat status;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && fstat(file, &status) == 0 &&
           (rlim_t)status.st_size + bytes < limit.rlim_cur / 2;
}

/* The file is opened each time, because the program may close any descriptor. */
void send_batch(struct batch *batch)
{
    int saved = errno;
    if (batch->used && !is_broken) {
        int file = open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
        if (file < 0 || !has_room(file, batch->used) ||
            write(file, batch->text, batch->used) != (ssize_t)batch->used)
            is_broken = true;
        if (file >= 0)
            close(file);
    }
    free(batch->text);
    *batch = (struct batch){0};
    errno = saved;
}

void report_failure(int device, struct outcome outcome)
{
    struct batch batch = {0};
    add_line(&batch, 'f', "%d %d %u %s %s", device, outcome.code, cupti.version, outcome.where,
             cupti_describe(&cupti, outcome.code));
    send_batch(&batch);
}
