/* Tells call paths apart without unwinding: by the depth of the stack, the words on it that point into
 * code, and the Python frames. A word left from an earlier call only costs one more stack. */
#include <sys/auxv.h>

#include "heap.h"

#define CODE_GRAIN 16
#define CODE_BITS (1 << 19)
#define SMALLEST_PAGE 4096
/* So near its top, a thread is surely on the stack that it began with. */
#define LEAST_FIRST_STACK (1 << 20)
#define LEAST_OTHER_STACK (12 << 10)
#define LARGE (1 << 20)
#define NEAR_BYTES 1536
/* The nearest of those words lead out of operator new and the like. */
#define NEAREST_WORDS 4
#define LONGEST_SEARCH 32

/* A stack may be told this often, apart from a burst. Half of that is kept for unknown lines. */
#define NANOSECONDS_FOR_A_STACK 10000000ull
#define BURST 512

extern int Py_IsInitialized(void) __attribute__((weak, visibility("default")));

static uint8_t code[CODE_BITS / 8];

void mark_code(uintptr_t start, uintptr_t end)
{
    for (uintptr_t grain = start >> CODE_GRAIN; grain <= end >> CODE_GRAIN; grain++)
        code[grain % CODE_BITS / 8] |= 1 << grain % 8;
}

static int is_code(uint64_t word)
{
    uint64_t grain = word >> CODE_GRAIN;
#ifndef __aarch64__ /* There a return address may be signed in its highest bits. */
    if (word >> 48)
        return 0;
#endif
    return grain && code[grain % CODE_BITS / 8] >> grain % 8 & 1;
}

static uint64_t mix(uint64_t hash, uint64_t word) { return (hash << 23 ^ hash >> 41 ^ word) * 0x9e3779b97f4a7c15 | 1; }

/* The slot that has the key, or else a free one. -1 if there is neither. */
static int slot_for(const struct paths *paths, uint64_t key)
{
    for (unsigned step = 0; step < LONGEST_SEARCH; step++) {
        unsigned slot = ((key >> 32) + step) % MOST_PATHS;
        if (paths->keys[slot] == key || !paths->keys[slot])
            return slot;
    }
    return -1;
}

static uint32_t find(const struct paths *paths, uint64_t key)
{
    int slot = slot_for(paths, key);
    return slot < 0 ? 0 : paths->numbers[slot];
}

static void keep(struct paths *paths, uint64_t key, uint32_t number)
{
    int slot = slot_for(paths, key);
    if (slot >= 0)
        paths->keys[slot] = key, paths->numbers[slot] = number;
}

/* Gives the hash of the nearest words, and that of all. */
static void hash_stack(struct paths *paths, const uint64_t *words, size_t bytes, uint64_t hashes[2])
{
    uintptr_t depth = self->stack_top - (uintptr_t)words;
    bytes = depth < bytes ? depth : bytes;
    /* A stack of the program's own making can end at any page. */
    int is_own = depth < LEAST_OTHER_STACK || (depth < LEAST_FIRST_STACK && self->stack_top == getauxval(AT_RANDOM));
    if (!is_own && (uintptr_t)words % SMALLEST_PAGE + bytes > SMALLEST_PAGE) {
        bytes = copy_own_memory(self->tid, paths->stack, (uintptr_t)words, bytes);
        words = paths->stack;
    }
    /* An interpreter that ends frees the frames of threads that still run. */
    int has_frames = is_python && Py_IsInitialized && Py_IsInitialized();
    hashes[0] = hashes[1] = mix(mix(0, depth), has_frames ? python_position() : 0);
    for (size_t at = 0, found = 0; at < bytes / sizeof *words; at++)
        if (is_code(words[at])) {
            hashes[1] = mix(hashes[1], words[at]);
            hashes[0] = ++found <= NEAREST_WORDS ? hashes[1] : hashes[0];
        }
    hashes[1] = mix(hashes[1], 0);
}

uint32_t own_path(struct paths *paths, const void *callers, size_t size, uint64_t now)
{
    uint64_t hashes[2];
    if (!self)
        return 0;
    hash_stack(paths, callers, size < LARGE ? NEAR_BYTES : sizeof paths->stack, hashes);
    uint32_t known = find(paths, hashes[1]);
    if (known)
        return known;
    uint32_t similar = find(paths, hashes[0]);
    uint64_t burst = size >= LARGE ? 2 * BURST : similar ? BURST / 2 : BURST;
    uint64_t until = (paths->busy_until > now ? paths->busy_until : now) + NANOSECONDS_FOR_A_STACK;
    if (until > now + burst * NANOSECONDS_FOR_A_STACK || paths->count == MOST_PATHS ||
        slot_for(paths, hashes[1]) < 0 || !note_stack(HEAP, paths->count + 1))
        return similar;
    paths->busy_until = until, paths->count++;
    keep(paths, hashes[1], paths->count);
    keep(paths, hashes[0], paths->count);
    return paths->count;
}
