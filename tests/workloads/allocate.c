/* Does little but allocate. Usage: allocate small|large ROUNDS
 * It replaces blocks of random sizes in a table, and fills each new one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIVING 4096

int main(int count, char **words)
{
    static unsigned char *blocks[LIVING];
    int is_large = count > 2 && !strcmp(words[1], "large");
    long steps = count > 2 ? atol(words[2]) * (is_large ? 100 : 10000) : 0;
    unsigned long random = 1, sum = 0;
    for (long step = 0; step < steps; step++) {
        random = random * 6364136223846793005 + 1442695040888963407;
        size_t at = (random >> 33) % (is_large ? 16 : LIVING), size = 16 + (random >> 46) % (is_large ? 1 << 17 : 240);
        sum += blocks[at] ? blocks[at][0] : 0;
        free(blocks[at]);
        if (!(blocks[at] = malloc(size)))
            return 1;
        memset(blocks[at], step, size);
    }
    printf("%lu\n", sum);
    return 0;
}
