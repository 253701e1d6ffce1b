"""`heavy` does three times the work of `light`. With an argument, Numba compiles them."""

import ctypes
import math
import os
import sys
import time


def heavy(count):
    total = 0.0
    for i in range(3 * count):
        total += math.sqrt(i)
    return total


def light(count):
    total = 0.0
    for i in range(count):
        total += math.sqrt(i)
    return total


def both(count):
    return heavy(count) + light(count)


def main(count):
    both(1)
    end = time.process_time() + 1.5
    while time.process_time() < end:
        both(count)
    print(os.getpid())
    return 0


def through_c(function):
    compare = ctypes.CFUNCTYPE(ctypes.c_int)(function)
    ctypes.CDLL(None).bsearch(None, ctypes.create_string_buffer(1), 1, 1, compare)


if len(sys.argv) > 1:
    import numba

    heavy, light = numba.njit(heavy), numba.njit(light)

through_c(lambda: main(1000000 if len(sys.argv) > 1 else 30000))
