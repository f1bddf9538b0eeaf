"""Solve the heat equation on a plate that MPI ranks share in strips, exchanging their edge rows at each step.

On one machine: UCX_TLS=self,sm mpiexec.gforker -n 2 python heat.py
"""

import argparse

import numpy as np
from mpi4py import MPI

import cl_array as xp
import cl_compiler as clc
import cl_core as cl


@clc.kernel
def diffuse(old, new, rate):
    i, j = clc.global_id(0) + 1, clc.global_id(1) + 1
    around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
    new[i, j] = old[i, j] + rate * (around - 4 * old[i, j])


def choose_device(world):
    """Deal the devices of the best kind out to the ranks of each machine."""
    best = cl.device()
    alike = [each for each in cl.devices() if (each.platform, each.type) == (best.platform, best.type)]
    if best in alike:
        cl.set_device(alike[world.Split_type(MPI.COMM_TYPE_SHARED).rank % len(alike)])


def exchange_halos(world, strip):
    """Fill a strip's first and last rows from its neighbours. MPI reads host memory, so they go by there."""
    for neighbour, edge, halo in ((world.rank - 1, 1, 0), (world.rank + 1, -2, -1)):
        if 0 <= neighbour < world.size:
            row = strip[edge].get()
            world.Sendrecv_replace(row, dest=neighbour, source=neighbour)
            strip[halo] = row


def solve(world, size, steps):
    """The inside of a plate whose left edge is hot and whose top is warm. Rank 0 gets it, the others None."""
    rows = size // world.size + (world.rank < size % world.size)
    old = xp.zeros((rows + 2, size + 2), xp.float32)
    old[:, 0] = 100
    if world.rank == 0:
        old[0] = 50
    new = old.copy()
    for _ in range(steps):
        exchange_halos(world, old)
        diffuse(old, new, 0.2, global_size=(rows, size))
        old, new = new, old
    strips = world.gather(old[1:-1, 1:-1].get())
    return None if strips is None else np.concatenate(strips)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=256, help="points along each side")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--output", help="a .npy file for the temperatures")
    options = parser.parse_args()
    world = MPI.COMM_WORLD
    if options.size < world.size:
        parser.error("each rank needs at least one row")
    choose_device(world)
    plate = solve(world, options.size, options.steps)
    if plate is not None:
        print(f"{world.size} ranks on {cl.device()}: the mean temperature is {plate.mean():.4f}")
        if options.output:
            np.save(options.output, plate)


if __name__ == "__main__":
    main()
