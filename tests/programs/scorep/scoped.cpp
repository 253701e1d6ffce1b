// With `mixed.F90` and `leaf.c`, one program of three languages.
#include <scorep/SCOREP_User.h>

extern "C" void leaf(void);

__attribute__((noinline)) static void fails()
{
    SCOREP_USER_REGION("thrown", SCOREP_USER_REGION_TYPE_COMMON)
    throw 1;
}

extern "C" void scoped(void)
{
    SCOREP_USER_REGION("scope", SCOREP_USER_REGION_TYPE_FUNCTION)
    try {
        fails();
    } catch (int) {
    }
    leaf();
}
