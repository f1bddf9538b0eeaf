"""Sorts, scans and indexing: against NumPy on a CPU, and against CuPy on a GPU."""

import os

# NumPy's BLAS reads these when it loads, and should run as it does for a user who never set them.
for _name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
    del os.environ[_name]

import numpy as np  # noqa: E402
from harness import Absent, Case, Peer, main, optional  # noqa: E402

import cl_array as xp  # noqa: E402
import cl_core as cl  # noqa: E402

rng = np.random.default_rng(0)


def finished(job, module, arrays, wait):
    def run():
        result = job(module, *arrays)
        wait()
        return result

    return Peer(run, result=lambda: run().get())


def case(name, job, arrays, right=None, target=None):
    """`job(module, *arrays)` for us and the device's peer. `right` judges a result, or else NumPy does."""
    if right is None:
        expected = job(np, *arrays)

        def right(result):
            return np.array_equal(result, expected)

    peers = {"ours": finished(job, xp, [xp.asarray(array) for array in arrays], xp.synchronize)}
    if cl.device().type == "cpu":
        peer = "numpy"
        peers[peer] = Peer(lambda: job(np, *arrays))
    else:
        peer, cupy = "cupy", optional("cupy") if "ptx" in cl.device().features else None
        peers[peer] = Absent("not installed, or the device is not NVIDIA's")
        if cupy:
            theirs = [cupy.asarray(array) for array in arrays]
            peers[peer] = finished(job, cupy, theirs, cupy.cuda.runtime.deviceSynchronize)
    return Case(name, peers, right, targets={peer: target} if target else {})


def near(expected, tolerance, step=1):
    """Judges every `step`-th row, within a share of the largest value."""
    return lambda result: abs(result[::step] - expected).max() <= tolerance * abs(expected).max()


def normal(shape, dtype="f4"):
    return rng.standard_normal(shape, dtype)


def running_sum(name, values, axis, target):
    step = max(len(values) // 1000, 1)
    check = near(values.cumsum(axis, "f8")[::step].copy(), 2e-3, step)
    return case(name, lambda np, a: np.cumsum(a, axis), (values,), check, target)


def stable_sort(module, a):
    # CuPy's sort is always stable, and takes no option to say so.
    return module.sort(a) if module.__name__ == "cupy" else module.sort(a, stable=True)


def sorting(name, job, values, target):
    expected = np.sort(values)
    return case(name, job, (values,), lambda result: np.array_equal(result, expected), target)


def ordering(name, values):
    def right(order):
        steps = np.diff(values[order])
        return np.all((steps > 0) | ((steps == 0) & (np.diff(order) > 0)))

    return case(name, lambda np, a: np.argsort(a, kind="stable"), (values,), right)


def drawing(name, method, size, mean, variance):
    def right(values):
        return abs(values.mean(dtype="f8") - mean) < 0.05 and abs(values.var(dtype="f8") - variance) < 0.05

    generators = {}

    def job(module):
        if module not in generators:
            generators[module] = module.random.default_rng(0)
        return getattr(generators[module], method)(size, dtype="f4")

    return case(name, job, (), right)


def cases(options):
    cpu = cl.device().type == "cpu"
    sort_power, scan_power = (14, 16) if options.quick else (22, 24) if cpu else (26, 28)
    sort_target, scan_target = (1.1, 1.1) if cpu else (2, 1)
    keys, steps = 2**sort_power, 2**scan_power
    sized, scanned = f"2^{sort_power}", f"2^{scan_power}"
    makers = {
        f"sort float32 {sized}, stable": lambda name: sorting(name, stable_sort, normal(keys), sort_target),
        f"sort float32 {sized}, rows of 1024": lambda name: sorting(
            name, stable_sort, normal((keys // 1024, 1024)), None
        ),
        f"argsort float32 {sized}, stable": lambda name: ordering(name, normal(keys)),
        f"cumulative sum float32 {scanned}": lambda name: running_sum(name, normal(steps), None, scan_target),
        f"cumulative sum float32 {sized}, down columns": lambda name: running_sum(
            name, normal((keys // 2048, 2048)), 0, None
        ),
        f"cumulative sum float32 {sized}, along rows": lambda name: running_sum(
            name, normal((keys // 2048, 2048)), 1, None
        ),
        f"a[a > 0] {sized}": lambda name: case(name, lambda np, a: a[a > 0], (normal(keys),)),
        f"a[indices] {sized}": lambda name: case(
            name, lambda np, a, i: a[i], (normal(keys), rng.integers(keys, size=keys))
        ),
        f"bincount {sized} into 256": lambda name: case(
            name, lambda np, a: np.bincount(a), (rng.integers(256, size=keys, dtype="i4"),)
        ),
        f"random float32 {sized}": lambda name: drawing(name, "random", keys, 1 / 2, 1 / 12),
        f"standard_normal float32 {sized}": lambda name: drawing(name, "standard_normal", keys, 0, 1),
    }
    if cpu:
        makers[f"sort float32 {sized}, not stable"] = lambda name: sorting(
            name, lambda np, a: np.sort(a, stable=False), normal(keys), sort_target
        )
    for name in sorted(filter(options.wanted, makers)):
        yield makers[name](name)


if __name__ == "__main__":
    main(cases, __doc__)
