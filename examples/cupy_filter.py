"""A CuPy low-pass filter by FFT, checked against NumPy."""

import cupy
import numpy as np

from runtimemeasure import manager

SIZE, FRAMES = 2048, 100


def main():
    frame = np.random.default_rng(0).random((SIZE, SIZE), np.float32)
    frequency = np.hypot(np.fft.fftfreq(SIZE)[:, None], np.fft.rfftfreq(SIZE))
    response = np.exp(-((frequency / 0.05) ** 2)).astype(np.float32)
    response_on_device = cupy.asarray(response)

    manager.enable()
    manager.configure(warmup_runs=1)  # The first frame compiles kernels and plans the FFTs.
    for name in ("upload", "download"):
        manager.define(name, unit="B")
    for _ in range(FRAMES + 1):
        with manager.cuda_timer("upload", quantity=frame.nbytes) as stage:
            image = cupy.asarray(frame)
            stage.next("fft")
            spectrum = cupy.fft.rfft2(image)
            stage.next("filter")
            spectrum *= response_on_device
            stage.next("inverse fft")
            image = cupy.fft.irfft2(spectrum)
            stage.next("download")
            result = image.get()
            stage.add_quantity(result.nbytes)

    error = abs(result - np.fft.irfft2(np.fft.rfft2(frame) * response)).max()
    if not error < 1e-4:
        raise SystemExit(f"The result differs from NumPy's by {error}.")
    print(f"{FRAMES} frames, within {error:.1e} of NumPy.\n")
    manager.print_all()


if __name__ == "__main__":
    main()
