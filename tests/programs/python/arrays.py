"""Steps in NumPy, with a little Python between them. Usage: ROUNDS"""

import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np  # noqa: E402


def step(matrix, values):
    product = matrix @ matrix
    ordered = np.sort(values)
    waves = np.exp(-values) * np.sin(values)
    return product[0, 0] + ordered[0] + sum(waves[index] for index in range(20000))


generator = np.random.default_rng(1)
matrix, values = generator.random((400, 400)), generator.random(300000)
for _ in range(int(sys.argv[1])):
    step(matrix, values)
