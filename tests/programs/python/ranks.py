"""Each rank prints the sum of all ranks' numbers, counted from 1."""

from mpi4py import MPI

print("sum %d\n" % MPI.COMM_WORLD.allreduce(MPI.COMM_WORLD.rank + 1), end="")
