/* Shows what a program gets when it is run directly. Its first argument says how to end. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((constructor)) static void constructed(void) { fputs("once\n", stderr); }
__attribute__((noinline)) void noise(void) { getpid(); }

int main(int count, char **words)
{
    char line[100] = "";
    if (!strcmp(words[1], "waits")) {
        printf("%d\n", getpid()), fflush(stdout);
        pause();
    }
    for (int i = 0; i < count; i++)
        noise(), printf("[%s]", words[i]);
    printf(" %s", fgets(line, sizeof line, stdin) ? line : "\n"), fflush(stdout);
    if (!strcmp(words[1], "dies"))
        raise(SIGUSR1);
    return atoi(words[1]);
}
