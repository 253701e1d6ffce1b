/* Does nothing but write so many records of 16 bytes. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words)
{
    int file = open(".", O_WRONLY | O_TMPFILE, 0600);
    for (long records = atol(words[1]); records; records--)
        if (write(file, "fifteen letters", 16) != 16)
            return 1;
}
