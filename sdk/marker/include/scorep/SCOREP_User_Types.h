/* Some programs include this name. perfrig has all declarations in one file. */
#include <scorep/SCOREP_User_Functions.h>
