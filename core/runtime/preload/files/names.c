/* The tree of names. A directory with very many files gets patterns in their place, so it stays small. */
#include <string.h>

#include "files.h"

/* In one directory: the names that are kept as they are, and those with the patterns. */
#define MOST_PLAIN 100
#define MOST_CHILDREN 200
#define MOST_NAMES 12000
#define LONGEST_NAME 255

_Static_assert(offsetof(struct name, text) == 92 && sizeof(struct file_table) == 40 + 4 * BUCKETS, "as in files.rs");

struct file_table *files;

uint32_t allocate(size_t size)
{
    size = (size + 7) & ~(size_t)7;
    uint64_t offset = sizeof *files + atomic_fetch_add(&files->used, size);
    return offset + size <= TABLE_BYTES ? offset : 0;
}

static uint32_t hash_of(uint32_t seed, const char *text, size_t length)
{
    uint64_t hash = seed;
    for (size_t at = 0; at < length; at++)
        hash = hash * 131 + (unsigned char)text[at];
    hash = (hash ^ hash >> 31) * 0x9e3779b97f4a7c15;
    return (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9 >> 32;
}

static uint32_t search(uint32_t first, uint32_t parent, uint32_t hash, const char *text, size_t length)
{
    for (uint32_t offset = first; offset;) {
        struct name *name = at_offset(offset);
        if (name->hash == hash && name->parent == parent && name->length == length && !memcmp(name->text, text, length))
            return offset;
        offset = name->next_in_bucket;
    }
    return 0;
}

static int is_systems(const char *text, size_t length)
{
    static const char folders[][6] = {"bin", "etc", "lib", "lib64", "proc", "sys", "usr"};
    for (size_t at = 0; at < sizeof folders / sizeof *folders; at++)
        if (strlen(folders[at]) == length && !memcmp(folders[at], text, length))
            return 1;
    return 0;
}

/* A new one is added only while its directory has fewer than `most`. */
static uint32_t child(uint32_t parent, const char *text, size_t length, int flags, uint32_t most)
{
    uint32_t hash = hash_of(parent, text, length);
    _Atomic uint32_t *bucket = &files->buckets[hash % BUCKETS];
    uint32_t first = *bucket, found = search(first, parent, hash, text, length);
    struct name *above = parent ? at_offset(parent) : NULL;
    if (found || (above && !(flags & IS_REST) && (above->children >= most || files->names >= MOST_NAMES)))
        return found;
    if (above)
        flags |= above->flags | (!above->parent && is_systems(text, length) ? IS_SYSTEMS : 0);
    uint32_t offset = allocate(sizeof(struct name) + length + (flags & IS_GROUP ? SKETCH_BYTES : 0));
    if (!offset)
        return 0;
    struct name *name = at_offset(offset);
    *name = (struct name){first, parent, hash, .flags = flags, .length = length};
    memcpy(name->text, text, length);
    while (!atomic_compare_exchange_strong(bucket, &first, offset)) {
        if ((found = search(first, parent, hash, text, length)))
            return found;
        name->next_in_bucket = first;
    }
    files->names++;
    if (above)
        above->children++;
    return offset;
}

/* Each run of digits becomes a star, but for those of an ending such as ".h5". */
static __attribute__((noinline)) uint32_t group_of(uint32_t parent, const char *text, size_t length)
{
    char pattern[LONGEST_NAME];
    size_t size = 0;
    int flags = 0;
    const char *dot = memrchr(text, '.', length);
    int has_ending = dot && dot + 1 < text + length && dot + 4 >= text + length && (unsigned)((dot[1] | 32) - 'a') < 26;
    for (size_t at = 0; at < length; at++) {
        int is_digit = text[at] >= '0' && text[at] <= '9' && !(has_ending && text + at > dot);
        if (!is_digit || !size || pattern[size - 1] != '*')
            pattern[size++] = is_digit ? '*' : text[at];
        flags |= is_digit ? IS_GROUP : 0;
    }
    return child(parent, pattern, size, flags, MOST_CHILDREN) ?: child(parent, "*", 1, IS_GROUP | IS_REST, 0);
}

/* HyperLogLog: each byte keeps the most leading zeros among the hashes that chose it. */
static void add_to_sketch(struct name *name, uint32_t hash)
{
    uint8_t *place = (uint8_t *)name->text + name->length + hash % SKETCH_BYTES;
    uint8_t rank = __builtin_clz(hash | (SKETCH_BYTES - 1)) + 1;
    if (*place < rank)
        *place = rank;
}

struct file find_file(struct file file, const char *path, int resolves_parents)
{
    if (*path == '/' || !file.name)
        file = (struct file){child(0, "", 0, 0, 0), 0};
    for (size_t length; file.name && *path; path += length + (path[length] == '/')) {
        length = strchrnul(path, '/') - path;
        struct name *directory = at_offset(file.name);
        if (!length || (length == 1 && *path == '.'))
            continue;
        /* After a name that may be a link, two dots may lead anywhere. */
        resolves_parents &= length == 2 && path[0] == '.' && path[1] == '.' && !(directory->flags & IS_GROUP);
        if (resolves_parents) {
            file.name = directory->parent ?: file.name;
            continue;
        }
        size_t kept = length < LONGEST_NAME ? length : LONGEST_NAME;
        file.hash = hash_of(directory->flags & IS_GROUP ? file.hash : file.name, path, kept);
        if (!(directory->flags & IS_REST))
            file.name = child(file.name, path, kept, 0, MOST_PLAIN) ?: group_of(file.name, path, kept);
    }
    if (file.name && ((struct name *)at_offset(file.name))->flags & IS_GROUP)
        add_to_sketch(at_offset(file.name), file.hash);
    return file;
}
