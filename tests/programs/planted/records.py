"""Uses a file badly in one way."""
import os
import sys


def flush():
    with open("loss.csv", "w") as log:
        for _ in range(500000):
            print("0.5", file=log, flush=True)  # at: flush


def reopen():
    for _ in range(60000):
        with open("loss.csv", "a") as log:  # at: reopen
            log.write("0.5\n")


def probe():
    for frame in range(300000):
        os.path.exists(f"frame_{frame}.png")  # at: probe


globals()[sys.argv[1]]()
