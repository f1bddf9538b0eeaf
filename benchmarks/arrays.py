"""cl_array beside NumPy, CuPy, JAX, numexpr and pyopencl: basics, programs, bandwidth and a sweep of sizes.

`--only` takes "basics", "program", "bandwidth" or "sweep", or any part of a case's name.
"""

from __future__ import annotations

import argparse
import functools
import os
import statistics
from pathlib import Path

import numpy as np
import pyopencl
import pyopencl.array
from array_libraries import Library, libraries
from array_programs import PROGRAMS, Program, uniform
from harness import Absent, Case, Figure, Peer, main

import cl_array as xp
import cl_core as cl

# Otherwise JAX takes most of a GPU's memory when it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def compare(name, program, hosts, peers, targets=None, rounds=None, queued=False):
    """The case of a program. Results must be NumPy's, or CuPy's, relative to the largest element."""
    judge = peers["CuPy"] if isinstance(peers.get("CuPy"), Library) else Library()
    expected = judge.peer(program, hosts).result()

    def is_right(results):
        return all(
            np.shape(result) == np.shape(wanted)
            and np.abs(result - wanted).max() <= program.tolerance * np.abs(wanted).max()
            for result, wanted in zip(results, expected, strict=True)
        )

    runners = {
        key: peer if isinstance(peer, Absent) else peer.peer(program, hosts, queued)
        for key, peer in peers.items()
    }
    return Case(name, runners, is_right, targets=targets or {}, rounds=rounds)


def ratio(case, peer):
    """Our time as a multiple of a peer's, if both ran."""
    timing = case.timings.get(peer)
    return case.timings["ours"].median / timing.median if timing and timing.seconds else None


def chain(lib, x):
    return lib.np.exp(-x * x) * lib.np.sin(x) + lib.np.sqrt(x)


def simple(run):
    return Program("", run, None, None)


def basics(options, peers, rival):
    power = 14 if options.quick else 24
    pair = {name: peers[name] for name in ("ours", rival)}
    hosts = [uniform(1 << power)]
    if options.wanted(name := f"basics: exp(-x*x)*sin(x)+sqrt(x), 2^{power}"):
        yield compare(name, simple(chain), hosts, pair, {"NumPy": 1 / 8})
        peak = peers["ours"].peak_bytes(simple(chain), hosts)
        yield Figure(f"{name}, peak memory", peak / hosts[0].nbytes, "x its result", 1)
    if options.wanted(name := f"basics: sum, 2^{power}"):
        yield compare(name, simple(lambda lib, x: x.sum()), hosts, pair, {"NumPy": 1})

    if options.wanted(name := "basics: a + b, 1024, evaluated"):
        host, queue = uniform(1024), pyopencl.CommandQueue(cl.device().context)
        a, b = xp.asarray(host), xp.asarray(host)
        c, d = (pyopencl.array.to_device(queue, host) for _ in range(2))

        def ours():
            result = a + b
            xp.evaluate(result)
            return result

        runners = {
            "ours": Peer(ours, finish=xp.synchronize),
            "pyopencl.array": Peer(lambda: c + d, result=lambda: (c + d).get(), finish=queue.finish),
        }
        if isinstance(cupy := peers.get("CuPy"), Library):
            e, f = cupy.upload([host, host])
            runners["CuPy"] = Peer(lambda: e + f, result=lambda: (e + f).get(), finish=cupy.wait)
        yield Case(name, runners, host + host, targets={"pyopencl.array": 1, "CuPy": 1})


def programs(options, peers, rival):
    means = (
        {"NumPy": 1 / 5, "numexpr": 1, "jax.jit": 1} if rival == "NumPy" else {"CuPy": 1 / 3, "jax.jit": 1.2}
    )
    for power in [14] if options.quick else options.power or ([22, 18] if rival == "NumPy" else [26]):
        ratios = {peer: [] for peer in means}
        for program in PROGRAMS:
            if not options.wanted(name := f"program 2^{power}: {program.name}"):
                continue
            hosts = program.inputs(1 << power)
            # A run of NumPy can take seconds.
            rounds = min(options.rounds, 5) if power > 20 else None
            yield (case := compare(name, program, hosts, peers, {"NumPy": 1}, rounds))
            for peer, found in ratios.items():
                found += filter(None, [ratio(case, peer)])
            del case
            if power != 18 and isinstance(peers[rival], Library):
                ours, theirs = (peers[each].peak_bytes(program, hosts) for each in ("ours", rival))
                yield Figure(
                    f"{name}, peak memory", ours / 2**20, f"MiB; {rival} {theirs / 2**20:.3g}", theirs / 2**20
                )
        for peer, found in ratios.items():
            if len(found) == len(PROGRAMS):
                mean, target = statistics.geometric_mean(found), None if power == 18 else means[peer]
                yield Figure(f"program 2^{power}: geometric mean", mean, f"x the time of {peer}", target)


def _buffer_copy(host, result):
    """The driver's own copy. Once it is seen to be right, it passes the case's check with `result()`."""
    source, target = xp.asarray(host), xp.empty_like(host)
    buffers = [array.to_pyopencl().base_data for array in (target, source)]
    queue = cl.queue().raw

    def checked():
        np.testing.assert_array_equal(target.get(), source.get())
        return result()

    return Peer(
        lambda: pyopencl.enqueue_copy(queue, *buffers, byte_count=host.nbytes), checked, finish=queue.finish
    )


def bandwidth(options, peers, rival):
    """Each operation's time for a byte, against the driver's own copy. Only a batch's end waits."""
    side = 128 if options.quick else 4096 if rival == "NumPy" else 16384
    host = functools.cache(lambda: uniform((side, side)))
    # Each with its passes over the array, and the share of the copy's bandwidth that a GPU must reach.
    operations = {
        "2 * x + 1": (lambda lib, x: 2 * x + 1, 2, 0.9),
        "x - x[0]": (lambda lib, x: x - x[0], 2, 0.9),
        "sum": (lambda lib, x: x.sum(), 1, 0.9),
        "row sums": (lambda lib, x: x.sum(axis=1), 1, 0.9),
        "column sums": (lambda lib, x: x.sum(axis=0), 1, 0.9),
        "transposed copy": (lambda lib, x: x.T.copy(order="C"), 2, 0.8),
    }
    for label, (run, passes, share) in operations.items():
        if not options.wanted(name := f"bandwidth: {label}, {side} x {side}"):
            continue
        pair = {key: peers[key] for key in ("ours", rival)}
        case = compare(name, simple(run), [host()], pair, queued=True)
        case.peers["buffer copy"], case.calls = _buffer_copy(host(), case.peers["ours"].result), 20
        yield case
        seconds = {peer: case.timings[peer].median for peer in ("ours", "buffer copy")}
        rate, best = passes * host().nbytes / seconds["ours"], 2 * host().nbytes / seconds["buffer copy"]
        unit = f"x the copy's time for a byte ({rate / 1e9:.0f} of {best / 1e9:.0f} GB/s)"
        yield Figure(name, best / rate, unit, None if rival == "NumPy" else 1 / share)


def _prime_below(number):
    return next(n for n in range(number, 1, -1) if all(n % factor for factor in range(2, int(n**0.5) + 1)))


SHAPES = {
    "power of two": lambda size: (size,),
    "prime": lambda size: (_prime_below(size),),
    "(N, 3)": lambda size: (size // 3, 3),
    "(3, N)": lambda size: (3, size // 3),
}
SWEPT = {
    "x * x[:1] + 1": lambda x: x * x[:1] + 1,
    "x.sum(axis=0)": lambda x: x.sum(axis=0),
    "x.sum(axis=-1)": lambda x: x.sum(axis=-1),
}


def sweep(options, peers, rival):
    powers = [10, 12] if options.quick else [10, 14, 18, 21, 24, 27] + [30] * (rival != "NumPy")
    # Repeating a block keeps the largest inputs quick to make and to check.
    block, times = uniform(3 * 1021), {}
    for power in powers:
        for label, shape in SHAPES.items():
            extents, x = shape(1 << power), None
            for text, operation in list(SWEPT.items())[: len(extents) + 1]:
                if not options.wanted(name := f"sweep: {text}, {label}, 2^{power}"):
                    continue
                x = (
                    xp.tile(block, -(-(1 << power) // block.size))[: np.prod(extents)].reshape(extents)
                    if x is None
                    else x
                )
                yield (case := _swept(name, operation, x))
                times.setdefault(text, {}).setdefault(label, {})[power] = case.timings["ours"].median / x.size
    for text, curves in times.items():
        for label, curve in curves.items():
            print(
                f"{text:<16}{label:<14}ps per element:", *(f"2^{p} {t * 1e12:.3g} " for p, t in curve.items())
            )
    if options.chart and times:
        _draw(times, options.chart)


def _swept(name, operation, x):
    def run():
        result = operation(x)
        xp.synchronize()
        return result

    def is_right(result):
        """Results that are long are checked at their ends, and sums along long axes in double precision."""
        if result.size <= 3:
            return np.allclose(result.get(), operation(_Doubled(x.get())), rtol=1e-5)
        ends = [[*range(min(n, 64)), *range(max(n - 64, 64), n)] for n in x.shape]
        corner = np.ix_(*ends)
        kept = np.ix_(*(end for end in ends if result.ndim == x.ndim or len(end) > 3))
        return np.allclose(result[kept].get(), operation(x[corner].get()), rtol=1e-5)

    return Case(name, {"ours": run}, is_right, rounds=5)


class _Doubled:
    """A float32 array whose sums are taken in float64, without a copy of it."""

    def __init__(self, host):
        self.sum = functools.partial(host.sum, dtype=np.float64)


def _draw(times, path):
    from matplotlib.figure import Figure

    figure = Figure((4 * len(times), 3.4), layout="constrained")
    figure.suptitle(f"float32 on {cl.device().name}")
    for plot, (text, curves) in zip(
        figure.subplots(1, len(times), squeeze=False)[0], times.items(), strict=True
    ):
        for label, curve in curves.items():
            color = f"C{list(SHAPES).index(label)}"
            plot.semilogy(list(curve), [t * 1e9 for t in curve.values()], "o-", label=label, color=color)
        plot.set(title=text, xlabel="log2 of the elements", ylabel="ns per element")
        plot.legend()
    figure.savefig(path)


def cases(options):
    on_gpu = bool(cl.device().raw.type & pyopencl.device_type.GPU)
    peers = libraries(on_gpu)
    for group in (basics, programs, bandwidth, sweep):
        yield from group(options, peers, "CuPy" if on_gpu else "NumPy")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the sweep here (needs matplotlib)")
    parser.add_argument(
        "--power", type=int, nargs="+", help="run the programs on 2 to these powers of elements"
    )
    main(cases, parser=parser)
