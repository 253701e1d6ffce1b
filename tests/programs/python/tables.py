"""Prints the tables of lines of some modules' functions, and each instruction's line by CPython."""

import argparse
import ctypes
import dis
import sys
import typing

line_at = ctypes.pythonapi.PyCode_Addr2Line
line_at.argtypes = [ctypes.py_object, ctypes.c_int]


def show(code):
    table = code.co_linetable if sys.version_info >= (3, 10) else code.co_lnotab
    lines = [line_at(code, offset) for offset in range(0, len(code.co_code), 2)]
    print(code.co_firstlineno, "x" + table.hex(), *lines)
    for inner in code.co_consts:
        if isinstance(inner, type(code)):
            show(inner)


for module in argparse, dis, typing:
    with open(module.__file__, encoding="utf-8") as source:
        show(compile(source.read(), module.__file__, "exec"))
show(compile("a = (1,\n" + "\n" * 5000 + "f(x))\nb = 2", "far.py", "exec"))
