"""Let heat spread over a plate, with unchanged NumPy code under `jit`, and time it against NumPy."""

import time

import numpy as np

import cl_array as xp


@xp.jit
def spread(plate, steps):
    for _ in range(steps):
        inner = plate[1:-1, 1:-1]
        inner += 0.2 * (plate[2:, 1:-1] + plate[:-2, 1:-1] + plate[1:-1, 2:] + plate[1:-1, :-2] - 4 * inner)
        for j in range(plate.shape[1]):  # The bottom edge is insulated.
            plate[-1, j] = plate[-2, j]
    return plate


def timed(function):
    plate = np.zeros((100, 100), np.float32)
    plate[0] = 100
    start = time.perf_counter()
    return function(plate, 2000), 1000 * (time.perf_counter() - start)


def main() -> None:
    timed(spread)  # The first call compiles.
    (ours, our_time), (numpys, numpy_time) = timed(spread), timed(spread.__wrapped__)
    np.testing.assert_allclose(ours, numpys, atol=1e-4)
    print(
        f"Spread heat in {our_time:.0f} ms with jit, and {numpy_time:.0f} ms without: equal to NumPy's plate."
    )


if __name__ == "__main__":
    main()
