/* Says how many bytes of two functions change while four threads call them. */
#include "common.h"
#include <pthread.h>

KEPT long kept(long n) { return n + 1; }
KEPT long tiny(long n) { return n + 2; }

static void *work(void *unused)
{
    long n = 0;
    for (int i = 0; i < 2000000; i++)
        n = tiny(n);
    return (void *)(kept(n) + (long)unused);
}

int main(void)
{
    enum { SIZE = 15 };
    volatile unsigned char *code[2] = {(void *)kept, (void *)tiny}, before[2][SIZE];
    pthread_t threads[4];
    long sum = 0, changed[2] = {0, 0};
    for (int i = 0; i < 2 * SIZE; i++)
        before[i % 2][i / 2] = code[i % 2][i / 2];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 4; i++) {
        void *result;
        pthread_join(threads[i], &result);
        sum += (long)result;
    }
    for (int i = 0; i < 2 * SIZE; i++)
        changed[i % 2] += before[i % 2][i / 2] != code[i % 2][i / 2];
    printf("%ld %ld %ld\n", sum, changed[0], changed[1]);
}
