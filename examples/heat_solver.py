"""Heat spreading over a square plate with cold edges, on OpenCL, checked against the exact solution.

python examples/heat_solver.py
mpiexec -n 2 python examples/heat_solver.py --slow-rank 1
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyopencl as cl
from opencl_device import profiling_queue

from runtimemeasure import manager

WAVES_Y, WAVES_X = 3, 4  # Half waves of the starting temperature across the plate.
RATE = 0.2  # The time step over the cell's area. The scheme is stable up to 0.25.
WARMUP_STEPS = 5
ENERGY_EVERY = 20
CHECKPOINT_EVERY = 250
SLOW_RANK_SHARE = 4

KERNELS = """
// Both buffers have a border of one cell: the plate's cold edge, or a neighbouring rank's row.
kernel void diffuse(global const float *u, global float *next, float rate) {
    int width = get_global_size(0) + 2;
    int i = (get_global_id(1) + 1) * width + get_global_id(0) + 1;
    float here = u[i];
    next[i] = here + rate * ((u[i - 1] - here) + (u[i + 1] - here)
                             + (u[i - width] - here) + (u[i + width] - here));
}

kernel void sum_squares(global const float *u, global float *row_sums, int width) {
    int row = get_global_id(0);
    float sum = 0;
    for (int i = (row + 1) * width; i < (row + 2) * width; i++) sum += u[i] * u[i];
    row_sums[row] = sum;
}
"""


def exact_temperature(size, rows, step):
    """The given rows of the plate, with their border."""
    cell = 1 / (size + 1)
    y, x = np.ogrid[rows.start : rows.stop + 2, : size + 2]
    decay = np.exp(-(WAVES_Y**2 + WAVES_X**2) * (np.pi * cell) ** 2 * RATE * step)
    return decay * np.sin(WAVES_Y * np.pi * y * cell) * np.sin(WAVES_X * np.pi * x * cell)


class Strip:
    """One rank's rows of the plate, on its device."""

    def __init__(self, queue, temperature):
        self.queue = queue
        self.height, self.width = temperature.shape
        program = cl.Program(queue.context, KERNELS).build()
        self.diffuse_kernel, self.sum_squares_kernel = program.diffuse, program.sum_squares
        with manager.regular_timer("allocate"):
            self.now, self.next, self.row_sums = (
                cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, array.nbytes)
                for array in (temperature, temperature, temperature[:, 0])
            )
        self.copy("upload", self.now, temperature)
        self.copy("upload", self.next, temperature)

    def copy(self, name, target, source, **offset):
        event = cl.enqueue_copy(self.queue, target, source, **offset)
        on_host = target if isinstance(target, np.ndarray) else source
        manager.add_cl_event(name, event, queue=self.queue, quantity=on_host.nbytes)
        return target

    def read_rows(self, first, count):
        rows = np.empty((count, self.width), np.float32)
        return self.copy("download", rows, self.now, src_offset=first * rows[0].nbytes)

    def write_row(self, index, row):
        self.copy("upload", self.now, row, dst_offset=index * row.nbytes)

    def diffuse(self):
        columns, rows = self.width - 2, self.height - 2
        event = self.diffuse_kernel(self.queue, (columns, rows), None, self.now, self.next, np.float32(RATE))
        manager.add_cl_event("diffuse", event, queue=self.queue, quantity=columns * rows)
        self.now, self.next = self.next, self.now

    def energy(self):
        rows = self.height - 2
        event = self.sum_squares_kernel(
            self.queue, (rows,), None, self.now, self.row_sums, np.int32(self.width)
        )
        manager.add_cl_event("sum squares", event, queue=self.queue, quantity=(self.width - 2) * rows)
        return float(self.copy("download", np.empty(rows, np.float32), self.row_sums).sum())


@manager.regular_timer("halo")
def exchange_halo(strip, world):
    # (neighbour, the row that it needs, the row that it fills)
    edges = [(world.rank - 1, 1, 0), (world.rank + 1, strip.height - 2, strip.height - 1)]
    for neighbour, ours, theirs in edges:
        if 0 <= neighbour < world.size:
            row = strip.read_rows(ours, 1)
            with manager.regular_timer("sendrecv", quantity=row.nbytes):
                world.Sendrecv_replace(row, dest=neighbour, source=neighbour)
            strip.write_row(theirs, row)


@manager.regular_timer("energy")
def total_energy(strip, world):
    energy = strip.energy()
    if not world:
        return energy
    with manager.regular_timer("allreduce"):
        return world.allreduce(energy)


@manager.regular_timer("checkpoint")
def save_checkpoint(strip, path):
    temperature = strip.read_rows(0, strip.height)
    with manager.regular_timer("write", quantity=temperature.nbytes):
        np.save(path, temperature)


def solve(strip, world, steps, folder):
    """Run the time loop, and return the plate's last known energy."""
    for step in manager.steps(range(steps)):
        strip.diffuse()
        if world:
            exchange_halo(strip, world)
        if step % ENERGY_EVERY == 0:
            energy = total_energy(strip, world)
        if (step + 1) % CHECKPOINT_EVERY == 0:
            save_checkpoint(strip, folder / "checkpoint.npy")
    return energy


def error_against_exact(strip, world, size, rows, steps):
    """The largest error of any cell, as a share of the largest change."""
    start, exact = (exact_temperature(size, rows, step)[1:-1] for step in (0, steps))
    mine = np.abs(strip.read_rows(1, len(rows)) - exact).max(), np.abs(start - exact).max()
    error, change = np.max(world.allgather(mine), axis=0) if world else mine
    return max(error - np.finfo(np.float32).eps, 0) / change


def describe_timers():
    manager.configure(warmup_steps=WARMUP_STEPS)
    manager.define("diffuse", family="kernel", unit="cells")
    manager.define("sum squares", family="kernel", unit="cells")
    manager.define("upload", family="copy", unit="B")
    manager.define("download", family="copy", unit="B")
    manager.define("allocate", family="alloc")
    manager.define("sendrecv", family="communication", unit="B")
    manager.define("allreduce", family="communication")
    manager.define("write", family="io", unit="B")


def mpi_world():
    """None without a launcher, so that a single process needs no mpi4py."""
    if manager.report().rank is None:
        return None
    from mpi4py import MPI

    return MPI.COMM_WORLD if MPI.COMM_WORLD.size > 1 else None


def rows_of(rank, ranks, size, slow_rank):
    shares = np.cumsum([0] + [SLOW_RANK_SHARE if other == slow_rank else 1 for other in range(ranks)])
    return range(*(shares[rank : rank + 2] * size // shares[-1]))


def parse_arguments(ranks):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=1000, help="time steps (default: %(default)s)")
    parser.add_argument("--size", type=int, default=1024, help="cells along an edge (default: %(default)s)")
    parser.add_argument(
        "--slow-rank", type=int, choices=range(ranks), help=f"give it {SLOW_RANK_SHARE} times the rows"
    )
    arguments = parser.parse_args()
    smallest = max(32, ranks + SLOW_RANK_SHARE)
    if arguments.steps <= WARMUP_STEPS or arguments.size < smallest:
        parser.error(f"--steps must be more than {WARMUP_STEPS}, and --size at least {smallest}")
    return arguments.steps, arguments.size, arguments.slow_rank


def main():
    world = mpi_world()
    rank, ranks = (world.rank, world.size) if world else (0, 1)
    steps, size, slow_rank = parse_arguments(ranks)
    rows = rows_of(rank, ranks, size, slow_rank)

    manager.enable()
    describe_timers()
    manager.set_metadata(cells=size * size, scheme="explicit, five points")
    with manager.regular_timer("set up"):
        strip = Strip(profiling_queue(), exact_temperature(size, rows, 0).astype(np.float32))
    with tempfile.TemporaryDirectory() as folder:
        energy = solve(strip, world, steps, Path(folder))
    with manager.regular_timer("check"):
        error = error_against_exact(strip, world, size, rows, steps)

    if (report := manager.gather() if world else manager.report()) is not None:
        print(report)
        print(f"\nEnergy {energy:.6g}; the largest error is {error:.3%} of the change in temperature.")
        if world:
            # In the communication timers it is the other way round: the fastest rank waits longest.
            work = report["diffuse"]
            print(f"Rank {work.slowest_rank} computes longest: {work.imbalance:.2f} times the mean.")
    if not error < 0.02:
        raise SystemExit("The result differs from the exact solution.")


if __name__ == "__main__":
    main()
