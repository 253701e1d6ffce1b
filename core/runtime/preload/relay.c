/* Asks perfrig for the counts that only its backend can read. src/relay.rs has the other side. */
#include <errno.h>
#include <sched.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "markers.h"

int relay_open(const struct header *header)
{
    struct sockaddr_un address = {AF_UNIX};
    size_t length = strnlen(header->relay, sizeof header->relay);
    memcpy(address.sun_path + 1, header->relay, length);
    int descriptor = out_of_the_way(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    length += offsetof(struct sockaddr_un, sun_path) + 1;
    if (descriptor < 0 || !TEMP_FAILURE_RETRY(syscall(SYS_connect, descriptor, &address, length)))
        return descriptor;
    close(descriptor);
    return -1;
}

int relay_is_open(const struct header *header, int relay)
{
    struct sockaddr_un peer = {0};
    socklen_t length = sizeof peer;
    return !getpeername(relay, (struct sockaddr *)&peer, &length) && peer.sun_family == AF_UNIX &&
           !peer.sun_path[0] && !memcmp(peer.sun_path + 1, header->relay, sizeof header->relay);
}

/* Unlike send() and recv(), these are no points at which the thread can be cancelled. */
unsigned relay_ask(int relay, const struct question *question, struct answer answers[MOST_ANSWERS])
{
    long size = TEMP_FAILURE_RETRY(
        syscall(SYS_sendto, relay, question, sizeof *question, MSG_NOSIGNAL, NULL, 0L));
    if (size > 0)
        size = TEMP_FAILURE_RETRY(
            syscall(SYS_recvfrom, relay, answers, MOST_ANSWERS * sizeof *answers, 0, NULL, NULL));
    return size > 0 ? size / sizeof *answers : 0;
}

int pinned_cpu(void)
{
    cpu_set_t mask[CPU_WORDS * sizeof(uint64_t) / sizeof(cpu_set_t)];
    int is_pinned = !sched_getaffinity(0, sizeof mask, mask) && CPU_COUNT_S(sizeof mask, mask) == 1;
    return is_pinned ? sched_getcpu() : -1;
}
