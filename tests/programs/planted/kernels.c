/* Loops with one cause each, and loops of which nothing should be said. With -DMENDED, the advice
 * for the source is carried out. The tests find a line by the "at:" in its comment. */
#include <math.h>

#define KERNEL __attribute__((noinline)) double

KERNEL relax(int n, double *to, const double *from)
{
    for (int i = 1; i < n - 1; i++) /* at: relax */
        to[i] = (0.25 * (from[i - 1] + from[i + 1]) + 0.5 * from[i]) * (1 + 0.01 * from[i]);
    return to[1];
}

KERNEL dot(int n, double *a, const double *b)
{
    double sum = 0;
#ifdef MENDED
#pragma omp simd reduction(+ : sum)
#endif
    for (int i = 0; i < n; i++) /* at: dot */
        sum += a[i] * b[i];
    return sum;
}

KERNEL lengths(int n, double *to, const double *from)
{
    for (int i = 0; i < n; i++) /* at: lengths */
        to[i] = sqrt(from[i] * from[i] + 1);
    return to[0];
}

KERNEL team(int n, double *to, const double *from)
{
#pragma omp parallel for
    for (int row = 0; row < 256; row++)
        for (int turn = 0; turn < 200; turn++)
            for (int i = row * (n / 256); i < (row + 1) * (n / 256); i++) /* at: team */
                to[i] = ((from[i] * 0.5 + to[i]) * 0.25 * from[i] + 0.1) * (0.5 - 0.1 * from[i]);
    return to[0];
}

static inline unsigned long bucket(unsigned long key, unsigned long buckets)
{
#ifdef MENDED
    return key & (buckets - 1);
#else
    return key % buckets; /* at: bucket */
#endif
}

KERNEL hash(int n, double *to, const double *from)
{
    unsigned long key = 0;
    for (int i = 0; i < n; i++) {
        key += (unsigned long)(long)from[i] + 0x123456789abcdef;
        key = bucket(key, n);
        to[i] = (long)key;
    }
    return to[0];
}

KERNEL power(int n, double *to, const double *from)
{
    for (int i = 0; i < n; i++)
#ifdef MENDED
        to[i] = from[i] * from[i] * from[i];
#else
        to[i] = pow(from[i], 3); /* at: power */
#endif
    return to[0];
}

KERNEL columns(int n, double *to, const double *from)
{
    int side = (int)sqrt(n);
#ifdef MENDED
    for (long row = 0; row < side; row++)
        for (long column = 0; column < side; column++)
#else
    for (long column = 0; column < side; column++)
        for (long row = 0; row < side; row++)
#endif
            to[row * side + column] += from[row * side + column]; /* at: columns */
    return to[0];
}

typedef double pair __attribute__((vector_size(16), aligned(8)));

/* What a compiler makes of `columns` when it vectorises the outer loop. */
KERNEL pairs(int n, double *to, const double *from)
{
    long side = (long)sqrt(n);
    for (long column = 0; column + 2 <= side; column += 2)
        for (long row = 0; row < side; row++)
            *(pair *)&to[row * side + column] += *(const pair *)&from[row * side + column];
    return to[0];
}

/* Four rows of a matrix product. It steps through columns, as tuned kernels do. */
KERNEL product(int n, double *to, const double *from)
{
    long side = (long)sqrt(n);
    for (long column = 0; column + 2 <= side; column += 2) {
        pair a = {0}, b = {0}, c = {0}, d = {0};
        for (long k = 0; k < side; k++) {
            pair x = *(const pair *)&from[k * side + column];
            a += x * from[k], b += x * from[side + k];
            c += x * from[2 * side + k], d += x * from[3 * side + k];
        }
        *(pair *)&to[column] = a, *(pair *)&to[side + column] = b;
        *(pair *)&to[2 * side + column] = c, *(pair *)&to[3 * side + column] = d;
    }
    return to[0];
}

KERNEL recurrence(int n, double *to, const double *from)
{
    for (int i = 1; i < n; i++)
        to[i] = 0.5 * to[i - 1] + from[i];
    return to[1];
}

KERNEL horner(int n, double *to, const double *from)
{
    double value = to[0];
    for (int i = 0; i < n; i++)
        value = value * 0.5 + from[i];
    return value;
}

KERNEL gather(int n, double *to, const double *from)
{
    for (int i = 0; i < n; i++)
        to[i] = 2 * from[(long)from[i]] + 1;
    return to[0];
}

KERNEL search(int n, double *to, const double *from)
{
    int i = 0;
    while (i < n && from[i] * from[i] + to[i] < 1e9)
        i++;
    return i;
}

KERNEL stream(int n, double *to, const double *from)
{
    for (int i = 0; i < n; i++)
        to[i] += 0.5 * from[i];
    return to[0];
}

/* Its arrays overlap, so the compiler's test sends it to the scalar version of the loop. */
KERNEL overlap(int n, double *to, const double *from)
{
    double (*volatile unseen)(int, double *, const double *) = stream;
    return unseen(n - 1, to + 1, to) + from[0];
}

KERNEL delay(int n, double *to, const double *from)
{
    for (volatile int turn = 0; turn < n; turn++) {}
    return to[0] + from[0];
}
