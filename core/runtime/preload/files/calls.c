/* The wrappers of the C library's calls on files. They are declared here under names of their own,
 * since the headers declare some differently from version to version, or not at all. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>

#include "files.h"

#define LIST(...) __VA_ARGS__
#define WRAPPER(type, name, parameters) \
    static struct wrapped wrapped_##name __attribute__((section("wrapped"), used, aligned(16))) = {#name}; \
    EXPORTED type counted_##name parameters __asm__(#name); \
    EXPORTED type counted_##name parameters
/* An older C library lacks some. Only a program that looks for them by name gets here then. */
#define CALL(name, ...) \
    ({ \
        __typeof__(counted_##name) *next = wrapped_##name.function ?: next_function(&wrapped_##name); \
        next ? next(__VA_ARGS__) : (errno = ENOSYS, -1); \
    })

static inline struct timing before_path(void) { return is_counting() ? start_timing() : (struct timing){0, 0}; }

/* `rest` are the parameters after the descriptor, and `passed` their names. */
#define BY_DESCRIPTOR(type, name, operation, size, rest, passed) \
    WRAPPER(type, name, (int descriptor LIST rest)) \
    { \
        return ON_DESCRIPTOR(descriptor, operation, size, CALL(name, descriptor LIST passed)); \
    }
#define BY_PATH(name, operation, directory, parameters, passed) \
    WRAPPER(int, name, parameters) \
    { \
        struct timing timing = before_path(); \
        int result = CALL(name, LIST passed); \
        count_path(directory, path, operation, result, timing); \
        return result; \
    }

#define PLAIN(name, operation) BY_DESCRIPTOR(long, name, operation, size, (, void *data, size_t size), (, data, size))
#define PLACED(name, operation) \
    BY_DESCRIPTOR(long, name, operation, size, (, void *data, size_t size, long more), (, data, size, more))
/* Their sizes are in memory that may not be readable, so all are timed. */
#define VECTORED(name, operation) \
    BY_DESCRIPTOR(long, name, operation, LARGE_CALL, (, void *parts, long count, long offset, long flags), \
                  (, parts, count, offset, flags))

PLAIN(read, READ)
PLAIN(write, WRITE)
PLACED(__read_chk, READ)
PLACED(pread, READ)
PLACED(pread64, READ)
PLACED(pwrite, WRITE)
PLACED(pwrite64, WRITE)
BY_DESCRIPTOR(long, __pread_chk, READ, size, (, void *data, size_t size, long at, long room), (, data, size, at, room))
BY_DESCRIPTOR(long, __pread64_chk, READ, size, (, void *data, size_t size, long at, long room), (, data, size, at, room))
VECTORED(readv, READ)
VECTORED(preadv, READ)
VECTORED(preadv64, READ)
VECTORED(preadv2, READ)
VECTORED(preadv64v2, READ)
VECTORED(writev, WRITE)
VECTORED(pwritev, WRITE)
VECTORED(pwritev64, WRITE)
VECTORED(pwritev2, WRITE)
VECTORED(pwritev64v2, WRITE)
BY_DESCRIPTOR(long, lseek, SEEK, 0, (, long offset, int whence), (, offset, whence))
BY_DESCRIPTOR(long, lseek64, SEEK, 0, (, long offset, int whence), (, offset, whence))
BY_DESCRIPTOR(int, fsync, SYNC, LARGE_CALL, (), ())
BY_DESCRIPTOR(int, fdatasync, SYNC, LARGE_CALL, (), ())
BY_DESCRIPTOR(int, fstat, STATUS, 0, (, void *status), (, status))
BY_DESCRIPTOR(int, fstat64, STATUS, 0, (, void *status), (, status))
BY_DESCRIPTOR(int, ftruncate, CHANGE, 0, (, long size), (, size))
BY_DESCRIPTOR(int, ftruncate64, CHANGE, 0, (, long size), (, size))

#define VERSIONED_FSTAT(name) \
    WRAPPER(int, name, (int version, int descriptor, void *status)) \
    { \
        return ON_DESCRIPTOR(descriptor, STATUS, 0, CALL(name, version, descriptor, status)); \
    }
VERSIONED_FSTAT(__fxstat)
VERSIONED_FSTAT(__fxstat64)

/* A copy is a read and a write, and its time is the write's. */
#define COPIES(name, parameters, passed) \
    WRAPPER(long, name, parameters) \
    { \
        long copied = ON_DESCRIPTOR(to, WRITE, LARGE_CALL, CALL(name, LIST passed)); \
        return ON_DESCRIPTOR(from, READ, LARGE_CALL, copied); \
    }
COPIES(sendfile, (int to, int from, void *offset, size_t size), (to, from, offset, size))
COPIES(sendfile64, (int to, int from, void *offset, size_t size), (to, from, offset, size))
COPIES(copy_file_range, (int from, void *start, int to, void *offset, size_t size, unsigned flags),
       (from, start, to, offset, size, flags))

#define OPENS(name, directory, first, passed) \
    WRAPPER(int, name, (LIST first const char *path, int flags, ...)) \
    { \
        va_list list; \
        va_start(list, flags); \
        int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(list, int) : 0; \
        va_end(list); \
        struct timing timing = before_path(); \
        int result = CALL(name, LIST passed path, flags, mode); \
        count_path(directory, path, OPEN, result, timing); \
        /* Its path is a directory's. */ \
        if ((flags & O_TMPFILE) == O_TMPFILE) \
            forget(result, result); \
        return result; \
    }
OPENS(open, AT_FDCWD, (), ())
OPENS(open64, AT_FDCWD, (), ())
OPENS(openat, directory, (int directory, ), (directory, ))
OPENS(openat64, directory, (int directory, ), (directory, ))

#define HERE(name, operation) BY_PATH(name, operation, AT_FDCWD, (const char *path, long more), (path, more))
#define BELOW(name, operation) \
    BY_PATH(name, operation, directory, (int directory, const char *path, long first, long second, long third), \
            (directory, path, first, second, third))
#define VERSIONED(name) \
    BY_PATH(name, STATUS, AT_FDCWD, (int version, const char *path, void *status), (version, path, status))
#define VERSIONED_BELOW(name) \
    BY_PATH(name, STATUS, directory, (int version, int directory, const char *path, void *status, int flags), \
            (version, directory, path, status, flags))

HERE(__open_2, OPEN)
HERE(__open64_2, OPEN)
HERE(creat, OPEN)
HERE(creat64, OPEN)
HERE(mkstemp, OPEN)
HERE(mkstemp64, OPEN)
BELOW(__openat_2, OPEN)
BELOW(__openat64_2, OPEN)
HERE(stat, STATUS)
HERE(stat64, STATUS)
HERE(lstat, STATUS)
HERE(lstat64, STATUS)
HERE(access, STATUS)
BELOW(fstatat, STATUS)
BELOW(fstatat64, STATUS)
BELOW(statx, STATUS)
BELOW(faccessat, STATUS)
VERSIONED(__xstat)
VERSIONED(__xstat64)
VERSIONED(__lxstat)
VERSIONED(__lxstat64)
VERSIONED_BELOW(__fxstatat)
VERSIONED_BELOW(__fxstatat64)
HERE(mkdir, CHANGE)
HERE(rmdir, CHANGE)
HERE(unlink, CHANGE)
HERE(remove, CHANGE)
HERE(rename, CHANGE)
BELOW(mkdirat, CHANGE)
BELOW(unlinkat, CHANGE)
BELOW(renameat, CHANGE)
BELOW(renameat2, CHANGE)

WRAPPER(int, close, (int descriptor))
{
    struct closing closing = before_close(descriptor);
    int result = CALL(close, descriptor);
    after_close(closing);
    return result;
}

#define FORGETS(type, name, parameters, passed, forgetting) \
    WRAPPER(type, name, parameters) \
    { \
        type result = CALL(name, LIST passed); \
        forgetting; \
        return result; \
    }
FORGETS(int, dup2, (int old, int new), (old, new), forget(new, new))
FORGETS(int, dup3, (int old, int new, int flags), (old, new, flags), forget(new, new))
FORGETS(int, close_range, (unsigned first, unsigned last, int flags), (first, last, flags), forget(first, last))
FORGETS(int, closefrom, (int first), (first), forget(first, ~0u))
FORGETS(int, chdir, (const char *path), (path), forget_directory())
FORGETS(int, fchdir, (int descriptor), (descriptor), forget_directory())
