// Ends each line with std::endl, or with an argument with '\n'.
#include <fstream>
#include <string>

#include "planted.h"

OWN_FRAME void report(int count, bool is_healthy)
{
    std::ofstream out("table.txt");
    for (int row = 0; row < count; row++)
        if (is_healthy)
            out << "row" << '\n';
        else
            out << "row" << std::endl; // at: report
}

int main(int count, char **words)
{
    WORK(0.55);
    report(count > 2 ? 20000 : 1000000, count > 1 && words[1] == std::string("healthy"));
    std::ifstream in("table.txt");
    in.seekg(8);
    return !in.ignore(1 << 30).eof();
}
