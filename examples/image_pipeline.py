"""An OpenCL image pipeline: upload, blur, gradient, threshold and download, checked against NumPy."""

import warnings

import numpy as np
import pyopencl as cl
from opencl_device import profiling_queue

from runtimemeasure import manager

SIZE, FRAMES, RADIUS, THRESHOLD = 1024, 100, 2, 0.05

KERNELS = """
#define X get_global_id(0)
#define Y get_global_id(1)
#define AT(dx, dy) in[clamp((int)Y + (dy), 0, SIZE - 1) * SIZE + clamp((int)X + (dx), 0, SIZE - 1)]

kernel void blur(global const float* in, global float* out) {
    float sum = 0;
    for (int dy = -RADIUS; dy <= RADIUS; dy++)
        for (int dx = -RADIUS; dx <= RADIUS; dx++) sum += AT(dx, dy);
    out[Y * SIZE + X] = sum / ((2 * RADIUS + 1) * (2 * RADIUS + 1));
}

kernel void gradient(global const float* in, global float* out) {
    out[Y * SIZE + X] = length((float2)(AT(1, 0) - AT(-1, 0), AT(0, 1) - AT(0, -1)));
}

kernel void threshold(global const float* in, global uchar* out) {
    out[Y * SIZE + X] = AT(0, 0) > THRESHOLD;
}
"""


def make_frames():
    """A bright disc that crosses a noisy background."""
    y, x = np.ogrid[:SIZE, :SIZE]
    noise = np.random.default_rng(0).random((SIZE, SIZE), np.float32) / 10
    return [noise + (np.hypot(x - centre, y - SIZE / 2) < SIZE / 5) for centre in range(200, 900, 100)]


def expected_gradient(frame):
    padded, width = np.pad(frame, RADIUS, "edge"), 2 * RADIUS + 1
    blurred = sum(padded[dy : dy + SIZE, dx : dx + SIZE] for dy in range(width) for dx in range(width))
    padded = np.pad(blurred / width**2, 1, "edge")
    return np.hypot(padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1])


def main():
    queue = profiling_queue()
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        options = f"-DSIZE={SIZE} -DRADIUS={RADIUS} -DTHRESHOLD={THRESHOLD}f"
        program = cl.Program(queue.context, KERNELS).build(options)
    blur, gradient, threshold = program.blur, program.gradient, program.threshold
    frames, edges = make_frames(), np.empty((SIZE, SIZE), np.uint8)
    a, b = (cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, frames[0].nbytes) for _ in range(2))

    manager.enable()
    manager.configure(warmup_runs=1)  # A kernel's first launch may compile it.
    for index in range(FRAMES + 1):
        frame = frames[index % len(frames)]
        with manager.cl_timer("frame", queue), manager.cl_timer("upload", queue) as stage:
            upload = cl.enqueue_copy(queue, a, frame, is_blocking=False)
            stage.next("blur")
            blur(queue, frame.shape, None, a, b)
            stage.next("gradient")
            gradient(queue, frame.shape, None, b, a)
            stage.next("threshold")
            threshold(queue, frame.shape, None, a, b)
            stage.next("download")
            download = cl.enqueue_copy(queue, edges, b, is_blocking=False)
        cl.wait_for_events([upload, download])

    expected = expected_gradient(frame)
    clear = abs(expected - THRESHOLD) > 1e-4
    if not edges.any() or (edges != (expected > THRESHOLD))[clear].any():
        raise SystemExit("The edges differ from NumPy's.")
    print(f"{FRAMES} frames on {queue.device.name}; the last one's edges match NumPy's.\n")
    manager.print_all()


if __name__ == "__main__":
    main()
