"""JAX on a real GPU. With "starved" the CPU works between the steps; "profiler" starts JAX's own."""

import gzip
import pathlib
import sys
import tempfile
import time

import jax
import jax.numpy as jnp


@jax.jit
def step(matrix):
    return jnp.tanh(matrix @ matrix)


def prepare():
    start = time.perf_counter()
    while time.perf_counter() - start < 0.02:
        sum(range(100))


matrix = step(jnp.ones((8192, 8192))).block_until_ready()
if sys.argv[1] == "profiler":
    with tempfile.TemporaryDirectory() as directory:
        with jax.profiler.trace(directory):
            step(matrix).block_until_ready()
        trace = next(pathlib.Path(directory).rglob("*.trace.json.gz"))
        print(gzip.decompress(trace.read_bytes()).count(b'"kernel_details"'))
    sys.exit()

start = time.perf_counter()
while time.perf_counter() - start < 4:
    if sys.argv[1] == "starved":
        prepare()
    matrix = step(matrix)
    matrix.block_until_ready()
