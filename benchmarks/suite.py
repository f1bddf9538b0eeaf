"""Run one benchmark, or all of them, each in a process of its own. Other options go to the benchmark."""

import argparse
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
NAMES = (
    "kernels",
    "arrays",
    "algorithms",
    "products",
    "linalg_fft",
    "sparse_special",
    "ensemble",
    "walks",
    "core",
    "compiler",
    "interfaces",
)
ON_REQUEST = ("jit",)  # Its peers take longer to compile than all the others take to run.


def run(name, arguments, folder):
    """Whether the benchmark ended well, which means that every result was right."""
    print(f"\n== {name}", flush=True)
    command = [sys.executable, HERE / f"{name}.py", *arguments]
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        command += ["--json", folder / f"{name}.json"]
    return subprocess.run(command).returncode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, usage=f"%(prog)s [{' | '.join(NAMES + ON_REQUEST)}] [options]"
    )
    parser.add_argument("--results", type=Path, metavar="FOLDER", help="write each benchmark's JSON here")
    words = sys.argv[1:]
    chosen = [words.pop(0)] if words and not words[0].startswith("-") else NAMES
    if chosen[0] not in (*NAMES, *ON_REQUEST):
        parser.error(f"there is no benchmark {chosen[0]!r}")
    options, rest = parser.parse_known_args(words)
    if failed := [name for name in chosen if not run(name, rest, options.results)]:
        raise SystemExit(f"failed: {', '.join(failed)}")
