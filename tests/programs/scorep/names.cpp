// Functions whose names GCC and a demangler spell differently. Each is called once.
#include <cstddef>
#include <string>
#include <vector>

#define KEPT __attribute__((noipa))
typedef double Real_t;
typedef int Index_t;
struct Cell { int value; };
struct Face { int value; };

struct Domain {
    KEPT Domain();
    KEPT Domain(Index_t, Real_t);
    KEPT Domain(const Domain &);
    KEPT virtual ~Domain();
    KEPT Real_t &x(Index_t);
    KEPT const Real_t &x(Index_t) const;
    KEPT static void reset();
    KEPT virtual long step(unsigned long);
    KEPT Real_t operator()(Index_t, Index_t);
    KEPT Real_t operator[](std::size_t) const;
    KEPT Domain &operator+=(const Domain &);
    KEPT bool operator<(const Domain &) const;
    KEPT Domain *operator->();
    KEPT operator bool() const;
    Real_t value;
};
Domain::Domain() {}
Domain::Domain(Index_t, Real_t) {}
Domain::Domain(const Domain &) {}
Domain::~Domain() {}
Real_t &Domain::x(Index_t) { return value; }
const Real_t &Domain::x(Index_t) const { return value; }
void Domain::reset() {}
long Domain::step(unsigned long) { return 0; }
Real_t Domain::operator()(Index_t, Index_t) { return 0; }
Real_t Domain::operator[](std::size_t) const { return 0; }
Domain &Domain::operator+=(const Domain &) { return *this; }
bool Domain::operator<(const Domain &) const { return false; }
Domain *Domain::operator->() { return this; }
Domain::operator bool() const { return true; }
KEPT Domain &operator<<(Domain &domain, int) { return domain; }

namespace sim {
KEPT void scale(int) {}
KEPT void scale(long) {}
KEPT void scale(unsigned long long) {}
KEPT void scale(double) {}
KEPT void scale(const double *) {}
KEPT void scale(double *) {}
KEPT void scale(int, int) {}
KEPT void visit(Cell &) {}
KEPT void visit(Face &) {}
KEPT void visit(const Cell &) {}
KEPT void visit(Cell &&) {}
KEPT std::string label(const std::string &) { return {}; }
KEPT Real_t sum(const std::vector<Real_t> &, Index_t) { return 0; }
KEPT void apply(Real_t &(Domain::*)(Index_t), void (*)(int)) {}
KEPT void note(const char *, ...) {}
}

namespace {
KEPT void hidden(short, unsigned char) {}
}
KEPT static int local(const char *const *) { return 0; }
extern "C" KEPT void from_c(int) {}

template <class T> KEPT T *allocate(std::size_t) { return nullptr; }
template <int N, bool Fast> KEPT void unroll() {}
template <class... Args> KEPT void forward(Args &&...) {}
template <class T, int N> struct Vec {
    KEPT Vec();
    KEPT void push(const T &);
    template <class U> KEPT U as(std::vector<U> *) const;
};
template <class T, int N> Vec<T, N>::Vec() {}
template <class T, int N> void Vec<T, N>::push(const T &) {}
template <class T, int N> template <class U> U Vec<T, N>::as(std::vector<U> *) const { return U(); }

int main(int, char **words)
{
    Domain domain, sized(1, 2.0);
    const Domain copy(domain);
    domain.x(0), copy.x(0), Domain::reset(), domain.step(1), domain(0, 0), copy[0], domain += sized;
    (void)(domain < copy), domain.operator->(), (void)bool(domain), domain << 1;
    double real = 0;
    sim::scale(1), sim::scale(1L), sim::scale(1ULL), sim::scale(1.0), sim::scale(&real);
    sim::scale(const_cast<const double *>(&real)), sim::scale(1, 1);
    Cell cell{};
    Face face{};
    sim::visit(cell), sim::visit(face), sim::visit(const_cast<const Cell &>(cell)), sim::visit(Cell{});
    sim::label(""), sim::sum({}, 0), sim::apply(&Domain::x, sim::scale), sim::note("", 1);
    hidden(0, 0), local(words), from_c(0);
    allocate<double>(1), allocate<long>(1), unroll<2, true>(), unroll<3, false>(), forward(1, real);
    Vec<double, 3> reals;
    Vec<int, 3> integers;
    reals.push(0), integers.push(0), reals.as<float>(nullptr), reals.as<int>(nullptr);
}
