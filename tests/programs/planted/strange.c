/* With LIBRARY, an MPI of no known kind. Without, a program that uses it. */
#ifdef LIBRARY
int MPI_Init(int *count, char ***words) { return 0; }
int MPI_Barrier(const char *communicator) { return communicator[0] != 'w'; }
#else
#include "planted.h"

int MPI_Init(int *count, char ***words);
int MPI_Barrier(const char *communicator);

int main(int count, char **words)
{
    MPI_Init(&count, &words);
    WORK(0.3);
    return MPI_Barrier("world");
}
#endif
