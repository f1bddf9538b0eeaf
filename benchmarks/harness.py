"""What every benchmark shares: peers interleaved in one run, checked results, a table and JSON.

    def cases(options):
        yield Case("saxpy 2^20", {"ours": Peer(run, result=get), "numba": Absent("not installed")}, expected)

    if __name__ == "__main__":
        main(cases, __doc__)

The first peer of a case is ours. Each other peer's row gives our time as a multiple of its time.
"""

from __future__ import annotations

import argparse
import gc
import importlib
import json
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import cl_core as cl


@dataclass
class Peer:
    """One way to do a case's job.

    `run` is timed, and must wait for its work unless `finish` does. `finish` ends each batch of calls, and is
    timed too unless `time_finish` is false. `setup` starts each batch, untimed. The value that is checked is
    `result()`, or without it what `run` returned, after `setup` and one call. With `self_timed`, `run`
    returns its own seconds.
    """

    run: Callable[[], Any]
    result: Callable[[], Any] | None = None
    setup: Callable[[], Any] | None = None
    finish: Callable[[], Any] | None = None
    time_finish: bool = True
    self_timed: bool = False


@dataclass
class Absent:
    """A peer that cannot run here, and why."""

    reason: str = "not installed"


@dataclass
class Case:
    """A job and its peers, ours first.

    `expected` is the right result, compared within `rtol` and `atol`, or a function that says whether a
    result is right. `calls` is the size of a batch; by default it lasts about 20 ms. `targets` gives, for
    a peer, the most that our time may be as a multiple of its time: 1.15, or 1 / 5 for five times faster.
    `timings` holds the measurements once the case has run.
    """

    name: str
    peers: Mapping[str, Peer | Absent | Callable[[], Any]]
    expected: Any
    rtol: float = 1e-5
    atol: float = 0.0
    calls: int | None = None
    rounds: int | None = None
    targets: Mapping[str, float] = field(default_factory=dict)
    timings: Mapping[str, Timing] = field(default_factory=dict)


@dataclass
class Figure:
    """A measurement that is not a comparison of times, and the most that it may be."""

    name: str
    value: float
    unit: str
    target: float | None = None


@dataclass
class Timing:
    """A peer's seconds per call in each round, or why it has none."""

    seconds: list[float] = field(default_factory=list)
    absent: str | None = None

    @property
    def median(self) -> float:
        """The typical round."""
        return statistics.median(self.seconds)

    @property
    def spread(self) -> float:
        """Half the interquartile range, as a fraction of the median."""
        low, high = np.percentile(self.seconds, [25, 75])
        return float(high - low) / 2 / self.median


def optional(module: str) -> ModuleType | None:
    """A peer's library, or None if it is not installed."""
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def _batch(peer: Peer, calls: int) -> tuple[float, Any]:
    """The seconds per call of one batch, and the last call's value."""
    if peer.setup:
        peer.setup()
    run = peer.run
    if peer.self_timed:
        return statistics.fmean(run() for _ in range(calls)), None
    start = time.perf_counter()
    for _ in range(calls - 1):
        run()
    value = run()
    end = time.perf_counter()
    if peer.finish:
        peer.finish()
        if peer.time_finish:
            end = time.perf_counter()
    return (end - start) / calls, value


def _check(case: Case, name: str, peer: Peer) -> None:
    value = _batch(peer, 1)[1]
    if peer.result:
        value = peer.result()
    message = f"{case.name}: {name} gave a wrong result"
    if not callable(case.expected):
        np.testing.assert_allclose(np.asarray(value), case.expected, case.rtol, case.atol, err_msg=message)
    elif not case.expected(value):
        raise AssertionError(message)


def measure(case: Case, rounds: int = 15) -> dict[str, Timing]:
    """Check and warm up each peer, then time them in turn, starting each round with a different one."""
    timings = {name: Timing(absent=getattr(peer, "reason", None)) for name, peer in case.peers.items()}
    peers = {
        name: peer if isinstance(peer, Peer) else Peer(peer)
        for name, peer in case.peers.items()
        if not isinstance(peer, Absent)
    }
    calls = {}
    for name, peer in peers.items():
        _check(case, name, peer)
        warm = _batch(peer, case.calls or 1)[0]
        calls[name] = case.calls or max(1, min(2000, round(0.02 / warm)))
    gc.collect()
    order = list(peers)
    for _ in range(case.rounds or rounds):
        for name in order:
            timings[name].seconds.append(_batch(peers[name], calls[name])[0])
        order = order[1:] + order[:1]
    return timings


def format_seconds(seconds: float) -> str:
    """A time in the unit that suits it."""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.2f} {unit}"


def _verdict(value: float, target: float | None) -> str:
    return "" if target is None else f"  target {target:.3g}: {'met' if value <= target else 'MISSED'}"


def _show(case: Case, timings: Mapping[str, Timing]) -> dict[str, Any]:
    print(case.name)
    ours = next(iter(timings.values()))
    rows: dict[str, Any] = {}
    for name, timing in timings.items():
        if timing.absent is not None:
            print(f"  {name:<30} absent: {timing.absent}")
            rows[name] = {"absent": timing.absent}
            continue
        rows[name] = {"median": timing.median, "spread": timing.spread, "seconds": timing.seconds}
        line = f"  {name:<30}{format_seconds(timing.median):>11} +-{timing.spread:>4.0%}"
        if timing is not ours and ours.seconds:
            ratio = ours.median / timing.median
            rows[name].update(ratio=ratio, target=case.targets.get(name))
            line += f"   ours {ratio:.2f}x its time" + (f" ({1 / ratio:.1f}x faster)" if ratio < 0.7 else "")
            line += _verdict(ratio, case.targets.get(name))
        print(line, flush=True)
    return {"name": case.name, "peers": rows}


def main(
    cases: Callable[[argparse.Namespace], Iterable[Case | Figure]],
    description: str | None = None,
    parser: argparse.ArgumentParser | None = None,
) -> None:
    """Run a benchmark module. `cases(options)` is called with the chosen device current.

    A generator builds each case's data only when its turn comes. `options.wanted(name)` says whether
    `--only` selects a case, and `options.quick` asks for small sizes.
    """
    parser = parser or argparse.ArgumentParser(description=description)
    parser.add_argument("--device", help="a device selector (default: the default device)")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the cases whose name contains this")
    parser.add_argument("--rounds", type=int, default=15, help="timed rounds for each peer (default: 15)")
    parser.add_argument("--quick", action="store_true", help="check that it runs; the times mean nothing")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args()
    options.wanted = lambda name: options.only.casefold() in name.casefold()
    device = cl.set_device(options.device)
    machine = {
        "device": str(device),
        "driver": device.driver_version,
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "numpy": np.__version__,
    }
    print(", ".join(f"{name} {value}" for name, value in machine.items()), end="\n\n")
    results = []
    for case in cases(options):
        if not options.wanted(case.name):
            continue
        if isinstance(case, Figure):
            print(f"{case.name}: {case.value:.3g} {case.unit}{_verdict(case.value, case.target)}", flush=True)
            results.append(asdict(case))
        else:
            case.rounds = 1 if options.quick else case.rounds
            case.timings = measure(case, options.rounds)
            results.append(_show(case, case.timings))
    if options.json:
        options.json.write_text(json.dumps({"machine": machine, "results": results}, indent=1), "utf-8")
