"""The jit benchmark's output. A ratio is jit's time over the peer's, so below 1 jit is faster."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import geometric_mean

from harness import format_seconds
from whole_programs import Program

from .libraries import LIBRARIES
from .measuring import TINY_FUNCTION, Measurement

Results = dict[tuple[str, str, str], Measurement]
BEST_NUMBA = "better numba"
MEAN_TARGETS = {"numpy": 1 / 5, BEST_NUMBA: 1 / 1.5, "cupy": 1 / 10, "jax": 1.0}
_MEMORY_NOISE = 2**20


def _timed(results: Results, program: str, size: str, peer: str) -> Measurement | None:
    peers = ("numba", "numba-parallel") if peer == BEST_NUMBA else (peer,)
    found = [each for name in peers if (each := results.get((program, size, name))) and each.time]
    return min(found, key=lambda each: each.time, default=None)


def _most_allowed(program: Program, peer: str) -> float | None:
    """The target for one program's ratio."""
    if peer == BEST_NUMBA and "serial" in program.tags:
        return 1.3
    return {"numpy": 1.1 if "blas_bound" in program.tags else 1.0, "eager": 1.0}.get(peer)


def show_program(program: Program, sizes: Sequence[str], results: Results) -> None:
    errors = {}
    for size in sizes:
        ours = _timed(results, program.name, size, "jit")
        cells = []
        for peer in LIBRARIES:
            if (each := results.get((program.name, size, peer))) is None:
                continue
            if each.error:
                errors.setdefault(peer, f"at {size}, {each.error}")
            cell = f"{peer} {'>' * bool(each.bound)}{format_seconds(each.time) if each.time else 'failed'}"
            if ours and each.time and each is not ours:
                cell += f" ({'<' * bool(each.bound)}{ours.time / each.time:.2g})"
            cells.append(cell.ljust(len(peer) + 18))
        print(f"{program.name:<26}{size:<6}", *cells)
    for peer, error in errors.items():
        print(f"    {peer}: {error}")
    print(end="", flush=True)


def _show_times(programs: Sequence[Program], size: str, base: str, results: Results) -> None:
    for peer in [*LIBRARIES, BEST_NUMBA]:
        ratios, bounds, misses = [], 0, []
        for program in programs:
            ours, theirs = (_timed(results, program.name, size, name) for name in (base, peer))
            if ours and theirs and peer != base:
                ratios.append(ours.time / theirs.time)
                bounds += bool(theirs.bound)
                if base == "jit" and ratios[-1] > (_most_allowed(program, peer) or ratios[-1]):
                    misses.append(f"{program.name} {ratios[-1]:.3g}")
        if not ratios:
            continue
        mean = geometric_mean(ratios)
        line = f"  {peer:<16}{mean:8.3g} ({1 / mean:.3g}x its speed) on {len(ratios)} of {len(programs)}"
        if bounds:
            line += f"; at most, since {bounds} were cut off"
        if base == "jit" and peer in MEAN_TARGETS:
            line += f"; target {MEAN_TARGETS[peer]:.3g}: {'met' if mean <= MEAN_TARGETS[peer] else 'MISSED'}"
        print(line)
        if misses:
            print(f"      MISSED on: {', '.join(misses)}")


def _show_first_calls(programs: Sequence[Program], results: Results) -> None:
    print("\nfirst call, at the tiny size: geometric mean, and the worst")
    for peer in ("jit", "numba", "numba-parallel", "jax"):
        found = [results.get((program.name, "tiny", peer)) for program in programs]
        if times := {each.program: each.first_call for each in found if each and each.first_call}:
            worst = max(times, key=times.get)
            mean = format_seconds(geometric_mean(times.values()))
            print(f"  {peer:<16}{mean:>10} on {len(times)}; {worst} {format_seconds(times[worst])}")


def _show_memory(programs: Sequence[Program], results: Results) -> None:
    print("\npeak memory beyond the arguments, at the large size: summed over programs, beside NumPy's")
    for peer in list(LIBRARIES)[1:]:
        pairs = {}
        for program in programs:
            found = [results.get((program.name, "large", name)) for name in (peer, "numpy")]
            if all(each and each.peak_bytes is not None for each in found):
                pairs[program.name] = [each.peak_bytes for each in found]
        if pairs:
            theirs, numpy = (sum(column) / 2**20 for column in zip(*pairs.values(), strict=True))
            print(f"  {peer:<16}{theirs:8.0f} MiB against {numpy:.0f}, on {len(pairs)}")
        over = {name: pair[0] - pair[1] for name, pair in pairs.items() if pair[0] > pair[1] + _MEMORY_NOISE}
        if over and peer == "jit":
            print("      MISSED on:", ", ".join(f"{name} +{n / 2**20:.0f} MiB" for name, n in over.items()))


def show_summary(programs: Sequence[Program], sizes: Sequence[str], results: Results) -> None:
    """Geometric means over the programs that both sides ran. Without jit, they compare NumPy."""
    programs = [program for program in programs if program is not TINY_FUNCTION]
    base = "jit" if any(each.peer == "jit" and each.time for each in results.values()) else "numpy"
    for size in sizes:
        print(f"\n{size}: geometric mean of {base}'s time over each peer's")
        _show_times(programs, size, base, results)
    _show_first_calls(programs, results)
    if "large" in sizes:
        _show_memory(programs, results)
    if warm := _timed(results, TINY_FUNCTION.name, sizes[0], "jit"):
        verdict = "met" if warm.time <= 25e-6 else "MISSED"
        print(f"\nwarm call of a tiny function: {format_seconds(warm.time)}; target 25 us: {verdict}")
