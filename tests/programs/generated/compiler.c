/* Generates code for x86-64, and tells of it as a runtime does. Its arguments are steps:
 *
 *   dump        use a jitdump file from here on, which is written only at the end
 *   late        write the map only at the end, with the last function at each address
 *   load=NAME   compile a function, always at the same address. "load=" lists none
 *   move        move that function
 *   run         spend 0.4 s of CPU time in it
 *   fork        go on in a child
 */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 32 };
static FILE *dump;
static unsigned char *code;

static uint64_t nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static void write_record(uint32_t kind, const uint64_t *words, int count, const void *rest, int length) {
    struct { uint32_t kind, size; uint64_t time; } header = {kind, 16 + 8 * count + length, nanoseconds(CLOCK_MONOTONIC)};
    fwrite(&header, sizeof header, 1, dump);
    fwrite(words, 8, count, dump);
    fwrite(rest, 1, length, dump);
}

static void open_dump(void) {
    static char path[64], buffer[1 << 16];
    uint32_t header[10] = {0x4a695444, 1, 40, 62, 0, getpid()};
    sprintf(path, "jit-%d.dump", getpid());
    dump = fopen(path, "w+");
    setvbuf(dump, buffer, _IOFBF, sizeof buffer);
    mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    fwrite(header, sizeof header, 1, dump);
}

static void list(const char *name) {
    uint64_t start = (uint64_t)code;
    char text[256] = {0};
    if (dump) {
        struct { uint64_t address; uint32_t line, column; char file[8]; } row = {start, 7, 0, "made.up"};
        write_record(2, (uint64_t[]){start, 1}, 2, &row, sizeof row);
        memcpy(stpcpy(text, name) + 1, code, SIZE);
        write_record(0, (uint64_t[]){getpid(), start, start, SIZE, 0}, 5, text, strlen(name) + 1 + SIZE);
        return;
    }
    sprintf(text, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(text, "a");
    /* The last line has no end, and would cover the first. */
    fprintf(map, "\n%lx %x %s\n%lx %x", start, SIZE, name, start, SIZE);
    fclose(map);
}

/* push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret. A byte after it tells each from the others. */
static void compile(int number) {
    memcpy(code, "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3", 11);
    code[11] = number;
}

__attribute__((noinline)) static void run(void) {
    uint64_t end = nanoseconds(CLOCK_THREAD_CPUTIME_ID) + 400000000;
    while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < end) ((void (*)(long))code)(3000000);
}

int main(int count, char **steps) {
    const char *name = "";
    int is_late = 0;
    /* A test's own maps name this address. */
    code = mmap((void *)0x70000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    for (int at = 1; at < count; at++) {
        const char *step = steps[at];
        if (!strcmp(step, "dump")) open_dump();
        if (!strcmp(step, "late")) is_late = 1;
        if (!strcmp(step, "run")) run();
        if (!strcmp(step, "fork") && fork()) return wait(0) < 0;
        if (!strncmp(step, "load=", 5)) {
            compile(at);
            name = step + 5;
            if (*name && !is_late) list(name);
        }
        if (!strcmp(step, "move")) {
            uint64_t from = (uint64_t)code, to = from + 256;
            code = memcpy(code + 256, code, SIZE);
            write_record(1, (uint64_t[]){getpid(), to, from, to, SIZE, 0}, 6, "", 0);
        }
    }
    if (is_late) list(name);
}
