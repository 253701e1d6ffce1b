/* Runs N passes of two instructions. Usage: loop N */
#include <stdlib.h>

int main(int argc, char **argv)
{
    long passes = argc > 1 ? atol(argv[1]) : 1;
#if defined(__aarch64__)
    __asm__ volatile("1: subs %0, %0, 1\n b.ne 1b" : "+r"(passes) : : "cc");
#elif defined(__powerpc64__)
    __asm__ volatile("1: addic. %0, %0, -1\n bne 1b" : "+r"(passes) : : "cr0", "xer");
#else
    __asm__ volatile("1: dec %0\n jnz 1b" : "+r"(passes) : : "cc");
#endif
    return 0;
}
