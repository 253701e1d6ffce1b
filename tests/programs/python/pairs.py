"""Each `caller_N` calls only `callee_N`, so a stack that mixes two numbers never existed.

The calls are very short, and half of the functions are made anew all the time, at the addresses of
those that were just freed. Usage: SECONDS
"""

import sys
import time

SOURCE = "def caller_{0}():\n    for _ in range(300):\n        callee_{0}()\n"


def callee_1(): pass  # noqa: E704
def callee_2(): pass  # noqa: E704
def caller_1(): callee_1()  # noqa: E704
def caller_2(): callee_2()  # noqa: E704


def made_up(number):
    names = {f"callee_{number}": callee_1 if number == 1 else callee_2}
    exec(compile(SOURCE.format(number), f"made_{number}.py", "exec"), names)
    names.pop(f"caller_{number}")()


print("ready", flush=True)
while time.process_time() < float(sys.argv[1]):
    for _ in range(300):
        caller_1()
        caller_2()
    made_up(1)
    made_up(2)
