/* Passes every kind of argument and result through functions, often enough to be throttled. */
#include "common.h"
#include <complex.h>
#include <errno.h>
#include <stdarg.h>

typedef double wide __attribute__((vector_size(32)));
struct pair { long a, b; };

KEPT double eight(double a, double b, double c, double d, double e, double f, double g, double h)
{
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}
KEPT long seven(long a, long b, long c, long d, long e, long f, long g)
{
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g;
}
KEPT double onward(double a, double b) { return eight(a, b, a, b, a, b, 1, 2); }
KEPT wide vectors(wide a, wide b) { return a * b + a; }
KEPT wide vectors_onward(wide a, wide b) { return vectors(b, a); }
KEPT long double extended(long double a) { return a / 3; }
KEPT double complex turn(double complex z) { return z * I; }
KEPT struct pair swap(struct pair p) { return (struct pair){p.b, p.a}; }
KEPT double varying(int count, ...)
{
    va_list list;
    double sum = 0;
    va_start(list, count);
    while (count--)
        sum += va_arg(list, double);
    va_end(list);
    return sum;
}

int main(void)
{
    long double sum = 0;
    errno = EDOM;
    for (long i = 0; i < 50000; i++) {
        wide v = vectors_onward((wide){i, 1, 2, 3}, (wide){4, 5, 6, i});
        struct pair p = swap((struct pair){i, 7});
        double complex z = turn(i + 2 * I);
        sum += eight(i, 1, 2, 3, 4, 5, 6, 7) + seven(i, 1, 2, 3, 4, 5, 6) + onward(i, 0.5) + v[0] +
               v[1] + v[2] + 3 * v[3] + extended(i) + creal(z) + 2 * cimag(z) + p.a + 2 * p.b +
               varying(3, 0.25, 1.0 * i, 2.0);
    }
    printf("%.3Lf %d\n", sum, errno);
}
