/* Wraps fcntl as an I/O library may, with buffers for paths on the stack. */
#include <sys/syscall.h>
#include <unistd.h>

int fcntl(int descriptor, int command, long argument)
{
    volatile char paths[2 * 4096];
    for (unsigned at = 0; at < sizeof paths; at++)
        paths[at] = 0;
    return syscall(SYS_fcntl, descriptor, command, argument);
}
