"""Rank 0 is late for each message. One function sends from two lines, and is called from two."""

import time

from mpi4py import MPI

world = MPI.COMM_WORLD


def prepare():
    end = time.process_time() + 0.1
    while time.process_time() < end:
        sum(range(10000))


def exchange(size):
    if world.rank == 0:
        world.Send(bytearray(size), 1)
        world.send("text", 1)
    else:
        world.Recv(bytearray(size), 0)
        world.recv(source=0)


def first():
    for _ in range(15):
        if world.rank == 0:
            prepare()
        exchange(100)


def second():
    for _ in range(7):
        exchange(3000)


first()
second()
