/* Loads Python only while it runs. */
#include <dlfcn.h>

int main(int count, char **words)
{
    int (*run_script)(const char *) = dlsym(dlopen("./late.so", RTLD_NOW | RTLD_GLOBAL), "run_script");
    return run_script(words[1]) ? 3 : 0;
}
