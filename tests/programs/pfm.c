/* For each line of names, prints libpfm4's codes for the first that it knows, or "-". */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct argument { uint64_t *codes; char **text; size_t size; int count, index; };

int main(void)
{
    setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
    void *library = dlopen("libpfm.so.4", RTLD_NOW);
    if (!library)
        return 69;
    int (*encode)(const char *, int, int, void *) = dlsym(library, "pfm_get_os_event_encoding");
    ((int (*)(void))dlsym(library, "pfm_initialize"))();
    for (char line[8192]; fgets(line, sizeof line, stdin);) {
        uint64_t codes[8] = {0};
        char *name = strtok(line, " \n");
        while (name && encode(name, 8, 0, &(struct argument){codes, 0, sizeof(struct argument), 8, 0}))
            name = strtok(0, " \n");
        printf(name ? "%lx %lx\n" : "-\n", codes[0], codes[1]);
    }
    return 0;
}
