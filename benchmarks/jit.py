"""Whole NumPy programs under xp.jit, beside NumPy, our eager code, Numba, CuPy and jax.jit.

    python benchmarks/jit.py --peers numpy numba numba-parallel --json peers.json
    python benchmarks/jit.py --peers jit --merge peers.json -k cholesky -k stencils

Each peer has a process of its own, and they take turns on each program. Every answer is checked against
NumPy's. The first call is timed at the tiny size with an empty kernel cache, and memory at the large size.
`--programs FILE` takes `PROGRAMS` from another file, which may also define `port(library, name)`: it returns
the version of a program for "numba" or "jax", or None to use the program's own source.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
from jit_peers import report
from jit_peers.libraries import LIBRARIES
from jit_peers.measuring import TINY_FUNCTION, Measurement, load_programs
from jit_peers.worker import Worker
from whole_programs import SIZES, Program

import cl_core as cl

CPU_PEERS = ("numpy", "jit", "eager", "numba", "numba-parallel")
GPU_PEERS = ("numpy", "jit", "eager", "cupy", "jax")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("-k", "--only", action="append", metavar="TEXT", help="programs with this in name, family or tags")
    add("--sizes", nargs="+", choices=SIZES, default=["small", "large"], help="default: small large")
    add("--peers", nargs="*", choices=LIBRARIES, help="default: those that suit the device")
    add("--programs", type=Path, metavar="FILE", help="a file that defines PROGRAMS")
    add("--device", help="a device selector (default: the default device)")
    add("--dtype", choices=["float64", "float32"], default="float64")
    add("--strict", action="store_true", help="use xp.jit(strict=True)")
    add("--rounds", type=int, default=9, help="the most timed calls (default: 9)")
    add("--seconds", type=float, default=0.3, help="start no more timed calls after this (default: 0.3)")
    add(
        "--limit", type=float, default=3, help="seconds at which eager code and CuPy are cut off (default: 3)"
    )
    add("--patience", type=float, default=120, help="seconds at which any peer is given up (default: 120)")
    add("--quick", action="store_true", help="check the answers at the tiny size; the times mean nothing")
    add("--merge", type=Path, nargs="+", default=[], metavar="FILE", help="report these earlier runs too")
    add("--json", type=Path, metavar="FILE", help="write the results here, after each program")
    options = parser.parse_args()
    if options.quick:
        options.sizes, options.rounds = ["tiny"], 1
    options.sizes = [size for size in SIZES if size in options.sizes]
    return options


def choose(programs: list[Program], words: list[str] | None) -> list[Program]:
    def wanted(program: Program) -> bool:
        family = program.function.__module__.rpartition(".")[2]
        text = " ".join([program.name, family, *program.tags]).casefold()
        return not words or any(word.casefold() in text for word in words)

    if chosen := [program for program in programs if wanted(program)]:
        return chosen
    raise SystemExit(f"no program matches {words}")


def main() -> None:
    options = parse()
    device = cl.set_device(options.device)
    options.on_gpu = device.type != "cpu"
    if options.peers is None:
        options.peers = GPU_PEERS if options.on_gpu else CPU_PEERS
    machine = {
        "device": str(device),
        "driver": device.driver_version,
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "dtype": options.dtype,
    }
    results: report.Results = {}
    for path in options.merge:
        earlier = json.loads(path.read_text("utf-8"))
        if options.peers and any(earlier["machine"][key] != machine[key] for key in ("cores", "dtype")):
            raise SystemExit(f"{path} has another dtype or number of cores: {earlier['machine']}")
        print(f"{path}: {earlier['machine']}")
        results |= {each.key: each for each in (Measurement(**row) for row in earlier["results"])}
    print(", ".join(f"{name} {value}" for name, value in machine.items()), end="\n\n")
    programs = choose([TINY_FUNCTION, *load_programs(options.programs).PROGRAMS], options.only)
    with tempfile.TemporaryDirectory() as folder:
        workers = [Worker(peer, options, Path(folder)) for peer in LIBRARIES if peer in options.peers]
        try:
            for program in programs:
                for worker in workers:
                    results |= {each.key: each for each in worker.measure(program)}
                for answers in Path(folder).iterdir():
                    answers.unlink()
                report.show_program(program, options.sizes, results)
                if options.json:
                    rows = [asdict(each) for each in results.values()]
                    options.json.write_text(
                        json.dumps({"machine": machine, "results": rows}, indent=1), "utf-8"
                    )
        finally:
            for worker in workers:
                worker.stop()
    report.show_summary(programs, options.sizes, results)
    names = {program.name for program in programs}
    ours = [each for each in results.values() if each.peer == "jit" and each.program in names]
    if failed := sorted({each.program for each in ours if each.error}):
        raise SystemExit(f"jit failed on: {', '.join(failed)}")


if __name__ == "__main__":
    main()
