// Throws through a tail call and a frame with a destructor, and then waits in the catcher.
#include "common.h"

struct Tidy { KEPT ~Tidy() { sink++; } };

KEPT void thrower() { if (sink >= 0) throw 1; }
KEPT void onward() { sink++; thrower(); }
KEPT void middle() { Tidy tidy; onward(); }
KEPT void after() { sink++; }

KEPT void catcher(void (*call)())
{
    try {
        call();
    } catch (int) {
        PAUSE(100);
    }
    after();
    sink++;
}

int main()
{
    catcher(middle);
    catcher(onward);
}
