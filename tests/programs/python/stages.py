"""Works and waits at known lines, also below native code. It needs relay.so."""

import ctypes
import time

relay = ctypes.CDLL("./relay.so")
relay.call_back.argtypes = [ctypes.CFUNCTYPE(None), ctypes.c_long]


class Größe:
    def __init__(self, end):
        while time.thread_time() < end:
            [a * a % 7 for a in range(20000)]  # at: __init__


def inner():
    total = 0
    for a in range(5000): total += a * a % 7  # noqa: E701  # at: inner
    if time.thread_time() > inner.bedtime:
        inner.bedtime = float("inf")
        time.sleep(0.3)  # at: sleep


def outer(end):
    callback = relay.call_back.argtypes[0](inner)
    while time.thread_time() < end:
        relay.call_back(callback, 300000)  # at: outer


inner.bedtime = time.thread_time() + 0.6
Größe(time.thread_time() + 0.3)
outer(time.thread_time() + 0.6)  # at: <module>
