/* Native code between two Python functions, and below one. */
static __attribute__((noinline)) void grind(long count)
{
    for (volatile long index = 0; index < count; index++) /* at: grind */
        continue;
}

long call_back(void (*function)(void), long count)
{
    function(); /* at: call_back */
    grind(count);
    return count;
}
