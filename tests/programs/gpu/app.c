/* Does what its arguments say with the stand-in for CUDA, and prints "done". */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda_stand_in.h"

static struct CUctx_st *context;

/* Takes the name, the count and the size. */
static void *launch_many(void *arguments)
{
    char **words = arguments;
    for (long count = atol(words[1]); count > 0; count--)
        launch(context, words[0], atol(words[2]));
    return NULL;
}

int main(int count, char **word)
{
    char **end = word + count;
    start_cuda();
    context = create_context(0);
#define IS(name) (strcmp(*word, name) == 0)
    while (++word < end) {
        if (IS("launch")) {
            launch_many(word + 1), word += 3;
        } else if (IS("threads")) {
            pthread_t threads[4];
            for (int at = 0; at < 4; at++)
                pthread_create(&threads[at], NULL, launch_many, word + 1);
            for (int at = 0; at < 4; at++)
                pthread_join(threads[at], NULL);
            word += 3;
        } else if (IS("graph")) {
            launch_in_graph(context, word[1], atol(word[2])), word += 2;
        } else if (IS("copy")) {
            copy(context, *word[1], atol(word[2])), word += 2;
        } else if (IS("device")) {
            context = create_context(atoi(*++word));
        } else if (IS("reset")) {
            destroy_context(context), context = create_context(0);
        } else if (IS("drop")) {
            drop_records(atol(*++word));
        } else if (IS("replay")) {
            replay(context, *++word);
        } else if (IS("fork")) {
            fork() ? wait(NULL) : (exit(0), 0);
        } else if (IS("close")) {
            for (int file = 3; file < 256; file++)
                close(file);
        } else if (IS("sleep")) {
            sleep(atoi(*++word));
        } else {
            _exit(IS("vanish") ? 7 : 99);
        }
    }
    puts("done");
}
