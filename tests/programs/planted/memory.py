"""Scripts that hold memory. With a second argument, one that grows is its healthy twin."""
import mmap
import sys
import time

MIB = 1 << 20
is_healthy = len(sys.argv) > 2


def make_arrays():
    import numpy
    return [numpy.ones(MIB) for _ in range(12)]  # at: make_arrays


def make_pairs():
    pairs = [None] * 600_000
    for at in range(len(pairs)):
        pairs[at] = (at + 0.5, at + 0.25)  # at: make_pairs
    return pairs


def map_buffer():
    buffer = mmap.mmap(-1, 48 * MIB, mmap.MAP_PRIVATE)  # at: map_buffer
    for _ in range(48):
        buffer.write(bytes(MIB))
    return buffer


def owners():
    held = make_arrays(), make_pairs(), map_buffer()
    time.sleep(0.3)
    return held


def buffer():
    held = map_buffer()
    time.sleep(0.3)
    return held


def grow():
    history = []
    for _ in range(80):
        history.append(b"x" * (10 * MIB))  # at: grow
        if is_healthy:
            history.clear()
        time.sleep(0.03)


globals()[sys.argv[1]]()
