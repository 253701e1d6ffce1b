"""Pure Python with a hot line, short calls, a generator and a callback from C. Usage: ROUNDS"""

import math
import sys


def pair_energy(points):
    total = 0.0
    for x in points:
        for y in points:
            total += 1.0 / math.sqrt(1.0 + (x - y) ** 2)  # at: pair_energy
    return total


def weight(value):
    return (value * 7919) % 1013


def squares(count):
    for value in range(count):
        yield value * value % 7


def order(count):
    return sorted(range(count), key=weight)[0] + sum(squares(count))


def main():
    points = [0.01 * index for index in range(300)]
    for _ in range(int(sys.argv[1])):
        pair_energy(points)
        order(20000)


main()
