// Without optimisation, much of its time is in the standard library's small functions.
#include <cstdio>
#include <ctime>
#include <vector>

__attribute__((noinline)) void smooth(std::vector<float> &to, const std::vector<float> &from)
{
    for (std::size_t i = 1; i + 1 < from.size(); i++) /* at: smooth */
        to[i] = (0.25f * (from[i - 1] + from[i + 1]) + 0.5f * from[i]) * (1 + 0.01f * from[i]);
}

int main()
{
    std::vector<float> to(2000), from(2000, 1.5f);
    double passes = 0;
    for (; std::clock() < CLOCKS_PER_SEC; passes += 100)
        for (int pass = 0; pass < 100; pass++)
            smooth(to, from);
    std::printf("%g\n", 1 / passes);
}
