"""mpi4jax's calls under jit and grad."""

import jax
import jax.numpy as jnp
import mpi4jax
from mpi4py import MPI

rank, size = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


@jax.jit
def step(own):
    total = mpi4jax.allreduce(own, op=MPI.SUM)
    passed = mpi4jax.sendrecv(own, own, source=(rank - 1) % size, dest=(rank + 1) % size)
    return total, passed, mpi4jax.allgather(own[0]), mpi4jax.scan(own[0], op=MPI.SUM)


own = jnp.full(100_000, rank + 1.0)
total, passed, everyones, so_far = step(own)
assert (total == size * (size + 1) / 2).all()
assert (passed == (rank - 1) % size + 1).all()
assert everyones.tolist() == list(range(1, size + 1))
assert so_far == (rank + 1) * (rank + 2) / 2
assert (jax.grad(lambda x: mpi4jax.allreduce(x * x, op=MPI.SUM).sum())(own) == 2 * own).all()
print("right on", MPI.Get_library_version())
