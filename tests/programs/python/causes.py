"""One planted cause for each function, or its healthy twin. Usage: causes.py FUNCTION

Work is measured in CPU time, so that it is the same on a fast, a slow and a busy machine.
"""

import os
import sys
import threading
import time


def for_seconds(seconds, step, *arguments):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        step(*arguments)


def in_threads(count, *work):
    threads = [threading.Thread(target=for_seconds, args=work) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_pool(method, *work):
    import multiprocessing

    count = len(os.sched_getaffinity(0))
    with multiprocessing.get_context(method).Pool(count) as pool:
        pool.starmap(for_seconds, [work] * count, chunksize=1)


def pair_energy(points):
    total = 0.0
    for a in points:
        for b in points:
            total += 1.0 / (1.0 + (a - b) * (a - b) + (a + b) * 0.5)  # at: pair_energy
    return total


def loop():
    for_seconds(1.5, pair_energy, range(300))


def distances(np, points):
    for point in points:
        np.sqrt(np.dot(point - 1.0, point + 1.0))  # at: distances


def tiny_calls():
    import numpy as np

    for_seconds(1.5, distances, np, np.full((5000, 3), 2.0))


def spread(statistics, values):
    return statistics.stdev(values)  # at: spread


def library_loop():
    import statistics

    for_seconds(1.5, spread, statistics, [n / 7 for n in range(5000)])


def built_ins():
    import random

    for_seconds(1.5, sorted, [random.random() for _ in range(200_000)])


def gil():
    in_threads(4, 0.4, pair_energy, range(300))


def add_up(extension):
    extension.add_up(3_000_000)  # at: add_up


def gil_in_extension():
    import ctypes

    in_threads(2, 0.8, add_up, ctypes.PyDLL("./add_up.so"))


def gil_released():
    import ctypes

    in_threads(2, 0.8, add_up, ctypes.CDLL("./add_up.so"))


def poll():
    done = threading.Event()
    threading.Timer(1.5, done.set).start()
    while not done.is_set():
        time.sleep(0.05)  # at: poll


def poll_busy_pool():
    import multiprocessing

    # So much work of its own makes it no mere helper.
    for_seconds(0.4, sorted, range(200_000))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(built_ins)
        while not result.ready():
            time.sleep(0.02)


def json_text():
    import json

    rows = [{"a": n, "b": [1.5 * n, "x"]} for n in range(100_000)]
    for_seconds(1.5, lambda: json.loads(json.dumps(rows)))


def heartbeat():
    def beat():
        while True:
            time.sleep(0.05)

    threading.Thread(target=beat, daemon=True).start()
    built_ins()


def imports():
    import large  # at: imports

    return large


def multiply(size):
    import numpy as np

    matrix = np.ones((size, size))
    for _ in range(10):
        matrix @ matrix  # at: multiply


def pool():
    in_pool("fork", 1.0, multiply, 400)


def spawned_pool():
    in_pool("spawn", 1.0, multiply, 400)


def sort(seed):
    import numpy as np

    for_seconds(0.01, np.sort, np.random.default_rng(seed).random(300_000))


def many_tasks():
    import multiprocessing

    with multiprocessing.get_context("forkserver").Pool(2) as pool:
        list(pool.imap_unordered(sort, range(250)))


def matmul():
    for_seconds(1.0, multiply, 800)


def elementwise():
    import numpy as np

    for_seconds(1.5, lambda a: (a * 2.0 + a) * (a - 1.0), np.ones(5_000_000))


def mixed():
    import numpy as np

    def step(matrix):
        np.sort(np.fft.rfft2(matrix @ matrix).real.ravel())

    for_seconds(1.5, step, np.random.default_rng(1).random((700, 700)))


def numpy_threads():
    import numpy as np

    in_threads(2, 1.0, np.sin, np.ones(1_000_000))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
