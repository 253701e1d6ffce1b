"""Works for 0.8 s of CPU time, in threads or in processes. Usage: HOW"""

import multiprocessing
import subprocess
import sys
import threading
import time


def work(seconds):
    start, total = time.thread_time(), 0
    while time.thread_time() < start + seconds:
        for a in range(5000): total += a * a % 7  # noqa: E701  # at: work


def main(how):
    if how == "alone":
        work(0.8)
    elif how == "subprocess":
        subprocess.run([sys.executable, __file__, "alone"], check=True)
    elif how == "threads":
        threads = [threading.Thread(target=work, args=[0.4]) for _ in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    elif how == "mpi":
        from mpi4py import MPI
        work(0.8 * MPI.COMM_WORLD.rank)
        MPI.COMM_WORLD.Barrier()  # at: main
    else:
        with multiprocessing.get_context(how).Pool(2) as pool:
            pool.map(work, [0.4, 0.4], 1)


if __name__ == "__main__":
    main(sys.argv[1])
