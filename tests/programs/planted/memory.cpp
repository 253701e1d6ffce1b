// Holds memory through operator new, which an allocator may define without calling malloc().
#include <cstdio>
#include <list>
#include <new>
#include <vector>

struct Cell {
    double values[30];
};

__attribute__((noinline)) static void add_cells(std::list<Cell> &cells)
{
    for (int at = 0; at < 250000; at++)
        cells.emplace_back(); // at: add_cells
}

__attribute__((noinline)) static void add_rows(std::vector<std::vector<double>> &rows)
{
    for (auto &row : rows)
        row.resize(50000); // at: add_rows
}

int main(int count, char **)
{
    try {
        if (count > 1)
            std::printf("%p\n", operator new(1ul << 60));
    } catch (const std::bad_alloc &) {
        std::puts("refused");
    }
    {
        std::list<Cell> earlier;
        add_cells(earlier);
    }
    std::list<Cell> cells;
    std::vector<std::vector<double>> rows(100);
    add_rows(rows);
    add_cells(cells);
}
