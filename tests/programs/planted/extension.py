"""Calls a loop of kernels.c for a second of CPU time, and prints the seconds of one pass."""
import ctypes
import time

COUNT = 200_000
relax = ctypes.CDLL("./libkernels.so").relax
to, source = (ctypes.c_double * COUNT)(), (ctypes.c_double * COUNT)(*range(1000))
start, passes = time.process_time(), 0
while time.process_time() - start < 1:
    relax(COUNT, to, source)
    passes += 1
print((time.process_time() - start) / passes)
