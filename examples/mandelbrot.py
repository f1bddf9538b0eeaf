"""Render the Mandelbrot set with a Python kernel, and time it beside NumPy. The argument names the PNG."""

import struct
import sys
import timeit
import zlib
from pathlib import Path

import numpy as np

import cl_array as xp
import cl_compiler as clc

STEPS = 200


@clc.kernel
def escape_times(xs, ys, counts):
    row, column = clc.global_id(0), clc.global_id(1)
    cx, cy = xs[column], ys[row]
    x = y = count = 0
    while count < STEPS and x * x + y * y <= 4:
        x, y = x * x - y * y + cx, 2 * x * y + cy
        count += 1
    counts[row, column] = count


def escape_times_in_numpy(xs, ys):
    """The same arithmetic, on the points that have not escaped yet."""
    cx, cy = (grid.ravel() for grid in np.meshgrid(xs, ys))
    x, y, places = np.zeros_like(cx), np.zeros_like(cx), np.arange(cx.size)
    counts = np.full(cx.size, STEPS, np.int32)
    for count in range(STEPS):
        inside = x * x + y * y <= 4
        counts[places[~inside]] = count
        x, y, cx, cy, places = x[inside], y[inside], cx[inside], cy[inside], places[inside]
        x, y = x * x - y * y + cx, 2 * x * y + cy
    return counts.reshape(len(ys), len(xs))


def save_picture(path, counts):
    """Write a PNG by hand, so that the example needs nothing beyond the packages themselves."""
    shade = np.where(counts == STEPS, 0, np.sqrt(counts / STEPS))
    pixels = (255 * np.clip(shade[..., None] * [2.4, 1.6, 1.0] + [-0.35, -0.1, 0.0], 0, 1)).astype(np.uint8)
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    header = struct.pack(">IIBBBBB", *counts.shape[::-1], 8, 2, 0, 0, 0)
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"):
            file.write(struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)))


def main() -> None:
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "mandelbrot.png")
    xs, ys = np.linspace(-2.1, 0.7, 1024, dtype=np.float32), np.linspace(-1.4, 1.4, 1024, dtype=np.float32)
    arguments = xp.asarray(xs), xp.asarray(ys), xp.empty((len(ys), len(xs)), dtype=np.int32)

    def render():
        escape_times(*arguments, global_size=(len(ys), len(xs))).wait()

    render()  # The first launch compiles.
    ours = min(timeit.repeat(render, number=1, repeat=3))
    theirs = min(timeit.repeat(lambda: escape_times_in_numpy(xs, ys), number=1, repeat=3))
    counts = arguments[2].get()
    np.testing.assert_array_equal(counts, escape_times_in_numpy(xs, ys))
    save_picture(path, counts)
    print(
        f"Mandelbrot, {len(ys)} x {len(xs)}: kernel {ours * 1e3:.1f} ms, NumPy {theirs * 1e3:.1f} ms ", end=""
    )
    print(f"({theirs / ours:.0f}x), with equal counts. Saved as {path}.")


if __name__ == "__main__":
    main()
