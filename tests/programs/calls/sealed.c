/* Runs a command in which no code page can be made writable. Exits with 77 before Linux 6.3. */
#include <sys/prctl.h>
#include <unistd.h>

enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };

int main(int argc, char **argv)
{
    if (argc < 2 || prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0))
        return 77;
    return execvp(argv[1], argv + 1);
}
