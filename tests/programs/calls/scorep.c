/* Stands in for a program built with Score-P, which Debian lacks. It notes Score-P's variables and
 * leaves the profile that $SAMPLE names. Usage: scorep [abort|_exit|segv] */
#include "common.h"

KEPT void SCOREP_InitMeasurement(void)
{
    sink = system("env | grep ^SCOREP_ | sort >> variables; d=$SCOREP_EXPERIMENT_DIRECTORY;"
                  "[ ! -e \"$d\" ] || mv \"$d\" \"$d.renamed\"; mkdir \"$d\" &&"
                  "[ -z \"$SCOREP_FILTERING_FILE\" ] || cp \"$SCOREP_FILTERING_FILE\" \"$d/scorep.filter\"");
}

int main(int argc, char **argv)
{
    SCOREP_InitMeasurement();
    if (MODE("abort")) abort();
    if (MODE("_exit")) _exit(0);
    if (MODE("segv")) *(volatile int *)0 = 0;
    return system("cp \"$SAMPLE\" \"$SCOREP_EXPERIMENT_DIRECTORY/profile.cubex\"");
}
