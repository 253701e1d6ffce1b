/* Counts what the C library's streams do. Their system calls pass through no symbol, but through a
 * table of functions, so the library puts its own there. fprintf() and the like need no wrapper. */
#include <dirent.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>

#include "files.h"

#define WEAK __attribute__((weak, visibility("default")))
/* The place of the first of the functions below in a table. */
#define FIRST_FUNCTION 14

extern void *_IO_file_jumps[] WEAK, *_IO_wfile_jumps[] WEAK;
extern long _IO_file_read(FILE *, void *, long) WEAK, _IO_file_write(FILE *, void *, long) WEAK;
extern long _IO_file_seek(FILE *, long, int) WEAK;
extern int _IO_file_close(FILE *) WEAK, _IO_file_stat(FILE *, void *) WEAK;

/* They are exported so that a stack shows them for what they are. */
EXPORTED long counted_stream_read(FILE *stream, void *data, long size)
{
    return ON_DESCRIPTOR(stream->_fileno, READ, size, _IO_file_read(stream, data, size));
}

EXPORTED long counted_stream_write(FILE *stream, void *data, long size)
{
    return ON_DESCRIPTOR(stream->_fileno, WRITE, size, _IO_file_write(stream, data, size));
}

EXPORTED long counted_stream_seek(FILE *stream, long offset, int whence)
{
    return ON_DESCRIPTOR(stream->_fileno, SEEK, 0, _IO_file_seek(stream, offset, whence));
}

EXPORTED int counted_stream_close(FILE *stream)
{
    struct closing closing = before_close(stream->_fileno);
    int result = _IO_file_close(stream);
    after_close(closing);
    return result;
}

EXPORTED int counted_stream_stat(FILE *stream, void *status)
{
    return ON_DESCRIPTOR(stream->_fileno, STATUS, 0, _IO_file_stat(stream, status));
}

struct c_library {
    uintptr_t start, end, protected_start, protected_end;
};

static int find_c_library(struct dl_phdr_info *object, size_t size, void *found)
{
    struct c_library library = {object->dlpi_addr};
    uintptr_t page = getpagesize();
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        uintptr_t start = object->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        if (part->p_type == PT_LOAD)
            library.end = end;
        if (part->p_type == PT_GNU_RELRO)
            library.protected_start = start & -page, library.protected_end = end & -page;
    }
    uintptr_t inside = (uintptr_t)_IO_file_jumps;
    int is_it = library.start && inside >= library.start && inside < library.end;
    if (is_it)
        *(struct c_library *)found = library;
    return is_it;
}

/* A function that is not the expected one stays: another tool has been there, or the table has changed. */
static int replace_functions(void **table)
{
    void *const theirs[] = {_IO_file_read, _IO_file_write, _IO_file_seek, _IO_file_close, _IO_file_stat};
    void *const ours[] = {counted_stream_read, counted_stream_write, counted_stream_seek, counted_stream_close,
                          counted_stream_stat};
    for (size_t at = 0; at < sizeof ours / sizeof *ours; at++)
        if (table[FIRST_FUNCTION + at] != theirs[at])
            return 0;
    for (size_t at = 0; at < sizeof ours / sizeof *ours; at++)
        table[FIRST_FUNCTION + at] = ours[at];
    return 1;
}

static int replace_in(const struct c_library *library)
{
    uintptr_t start = library->protected_start, size = library->protected_end - start;
    if (!library->start || !_IO_wfile_jumps || (size && syscall(SYS_mprotect, start, size, PROT_READ | PROT_WRITE)))
        return 0;
    int is_done = replace_functions(_IO_file_jumps) && replace_functions(_IO_wfile_jumps);
    if (size)
        syscall(SYS_mprotect, start, size, PROT_READ);
    return is_done;
}

void watch_files(void)
{
    struct c_library library = {0};
    if (!(files = table_of(FILES)))
        return;
    dl_iterate_phdr(find_c_library, &library);
    if (!replace_in(&library))
        files->lacks_streams = 1;
}

#define OPENS(type, name, parameters, passed, descriptor) \
    WRAPS(name); \
    EXPORTED type *name parameters \
    { \
        struct timing timing = is_counting() ? start_timing() : (struct timing){0, 0}; \
        type *opened = NEXT(name) passed; \
        if (path) \
            count_path(AT_FDCWD, path, OPEN, opened ? descriptor : -1, timing); \
        /* Without that table, nothing would tell of a stream's end. */ \
        if (opened && is_counting() && files->lacks_streams) \
            forget(descriptor, descriptor); \
        return opened; \
    }

OPENS(FILE, fopen, (const char *path, const char *mode), (path, mode), opened->_fileno)
OPENS(FILE, fopen64, (const char *path, const char *mode), (path, mode), opened->_fileno)
OPENS(FILE, freopen, (const char *path, const char *mode, FILE *old), (path, mode, old), opened->_fileno)
OPENS(FILE, freopen64, (const char *path, const char *mode, FILE *old), (path, mode, old), opened->_fileno)
OPENS(DIR, opendir, (const char *path), (path), dirfd(opened))

WRAPS(closedir);

EXPORTED int closedir(DIR *directory)
{
    /* The header rules out a null pointer, which the C library accepts. */
    DIR *volatile given = directory;
    struct closing closing = before_close(given ? dirfd(given) : -1);
    int result = NEXT(closedir)(directory);
    after_close(closing);
    return result;
}

WRAPS(pclose);

/* Such a stream has a table of functions of its own. */
EXPORTED int pclose(FILE *stream)
{
    forget(stream->_fileno, stream->_fileno);
    return NEXT(pclose)(stream);
}
