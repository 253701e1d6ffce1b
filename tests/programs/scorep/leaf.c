#include <scorep/SCOREP_User.h>

void leaf(void)
{
    SCOREP_USER_REGION_DEFINE(handle)
    SCOREP_USER_REGION_INIT(handle, "in C", SCOREP_USER_REGION_TYPE_LOOP)
    SCOREP_USER_REGION_ENTER(handle)
    SCOREP_USER_REGION_END(handle)
}
