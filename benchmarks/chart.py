"""Draw a benchmark's JSON: for each case, how many times faster than each peer we are. Needs matplotlib."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter


def draw(report, only, path):
    """One row for each case and one mark for each peer, whose bar is the spread of both times."""
    cases = [case for case in report["results"] if "peers" in case and only in case["name"]]
    marks = {}
    for row, case in enumerate(cases):
        ours, *_ = case["peers"].values()
        for name, peer in case["peers"].items():
            if "ratio" in peer:
                speed = 1 / peer["ratio"]
                marks.setdefault(name, []).append((speed, row, speed * (ours["spread"] + peer["spread"])))
    if not marks:
        raise SystemExit(f"no case whose name contains {only!r} has a peer")

    figure = Figure((9, 1.4 + 0.3 * len(cases)), layout="constrained")
    figure.suptitle(report["machine"]["device"], fontsize="medium")
    plot = figure.subplots()
    for index, (name, found) in enumerate(marks.items()):
        speeds, rows, spreads = zip(*found, strict=True)
        plot.errorbar(speeds, rows, xerr=spreads, fmt="osD^v<>"[index % 7], label=name, alpha=0.8)
    plot.axvline(1, color="black", linewidth=0.8)
    plot.set_xscale("log", base=2)
    plot.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    plot.set_xlabel("the peer's time over ours: right of 1, ours is faster")
    plot.set_yticks(range(len(cases)), [case["name"] for case in cases])
    plot.invert_yaxis()
    plot.grid(alpha=0.3)
    plot.legend(loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, help="what a benchmark's --json wrote")
    parser.add_argument("picture", type=Path)
    parser.add_argument("--only", default="", metavar="TEXT", help="draw the cases whose name contains this")
    options = parser.parse_args()
    draw(json.loads(options.json.read_text("utf-8")), options.only, options.picture)
