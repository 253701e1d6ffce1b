"""For embed.c."""

import time

import host


def step():
    host.work(1000000)
    return sum(value * value for value in range(20000))


while time.process_time() < 1.0:
    step()
