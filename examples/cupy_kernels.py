"""What a CuPy solver's stages do on the GPU: every kernel, copy and wait, under two host timers."""

import cupy

from runtimemeasure import manager

SIZE, ITERATIONS = 512, 500


def main():
    grid = cupy.zeros((SIZE, SIZE), "float32")
    grid[0] = 1

    manager.enable()
    manager.configure(kernels=True, warmup_steps=1)  # The first step compiles.
    for _ in manager.steps(range(ITERATIONS + 1)):
        with manager.regular_timer("smooth"):
            inner = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4
        with manager.regular_timer("check"):
            change = float(abs(inner - grid[1:-1, 1:-1]).max())
            grid[1:-1, 1:-1] = inner

    if not change < 1e-3:
        raise SystemExit(f"The grid still changes by {change}.")
    manager.print_all()


if __name__ == "__main__":
    main()
