"""`python -m cl_core`: the survey of drivers with a test of each device, in processes that may crash."""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _self_test
from ._devices import selection
from ._devices.survey import make_report, report_lines, survey
from ._drivers.problems import Problem, install_advice
from ._drivers.search import Machine, find_drivers
from ._kernels.program import Program
from ._memory.buffer import Buffer

# The sine makes the driver link its math library, which is the part most often missing.
_CHECK = "kernel void check(global float *a, float b) { a[get_global_id(0)] = sin(a[get_global_id(0)]) + b; }"
_ANSWER = "cl_core answer: "
_SELF_TEST_TIMEOUTS = 3  # A self-test takes up to a minute with a usual compiler, and some are much slower.


def check(index: int) -> float:
    """Build and run a small kernel on a device, and return the seconds that it took."""
    start = time.perf_counter()
    values = np.linspace(0, 3, 256, dtype=np.float32)
    buffer = Buffer.from_host(values, device=index)
    Program(_CHECK, device=index).kernel("check")(buffer, 2, global_size=values.size)
    if not np.allclose(buffer.to_host(), np.sin(values) + 2):
        raise ArithmeticError("the kernel ran and gave wrong results")
    return time.perf_counter() - start


def answer(task: str, *arguments: str) -> None:
    """Do a task for `_ask`, in the process that it started."""
    reply: dict[str, Any]
    try:
        reply = {"value": check(int(arguments[0])) if task == "check" else survey()}
    except Exception as error:
        reply = {"error": f"{type(error).__name__}: {error}"}
    print(f"\n{_ANSWER}{json.dumps(reply)}", flush=True)


def _run(
    code: str, arguments: Sequence[str], timeout: float, environment: Mapping[str, str]
) -> tuple[str, str]:
    """Run code in a process that a broken driver may crash or hang. Give its output, and why it ended."""
    try:
        done = subprocess.run(
            [sys.executable, "-c", code, *arguments],
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired as late:
        return os.fsdecode(late.stdout or ""), f"the driver did not answer within {timeout:.3g} s"
    cause = signal.strsignal(-done.returncode) if done.returncode < 0 else f"exit code {done.returncode}"
    return done.stdout, "\n".join([f"the driver crashed ({cause})", *done.stderr.strip().splitlines()[-5:]])


def _messages(output: str, mark: str) -> list[Any]:
    return [json.loads(line.removeprefix(mark)) for line in output.splitlines() if line.startswith(mark)]


def _ask(task: Sequence[str], timeout: float, environment: Mapping[str, str]) -> dict[str, Any]:
    """The reply to a task, from a process of its own."""
    code = "import sys; from cl_core._diagnosis import answer; answer(*sys.argv[1:])"
    output, end = _run(code, task, timeout, environment)
    return dict(next(iter(_messages(output, _ANSWER)), {"error": end}))


def _self_test_of(index: int, timeout: float, environment: Mapping[str, str]) -> dict[str, Any]:
    """The outcome of each check on a device. After a crash, a new process goes on with the next check."""
    code = "import sys; from cl_core._self_test import run; run(*map(int, sys.argv[1:]))"
    deadline = time.monotonic() + timeout
    names: list[str] = ["starting"]
    outcomes: list[dict[str, Any]] = []
    while len(outcomes) < len(names) and (left := deadline - time.monotonic()) > 0:
        output, end = _run(code, [str(index), str(len(outcomes))], left, environment)
        if messages := _messages(output, _self_test.MARK):
            names, *finished = messages
            outcomes += finished
        if len(outcomes) < len(names):
            outcomes.append({"seconds": None, "error": end})
    outcomes += [{"seconds": None, "error": "not run: raise --timeout"}] * (len(names) - len(outcomes))
    return dict(zip(names, outcomes, strict=True))


def _survey_one_by_one(error: str, timeout: float, nowhere: str) -> tuple[dict[str, Any], dict[str, str]]:
    """When listing the platforms crashes or hangs, find the drivers at fault and list the others."""
    machine = Machine()
    search = find_drivers(machine)

    def only(libraries: Sequence[str]) -> dict[str, str]:
        return {"OCL_ICD_VENDORS": nowhere, "OCL_ICD_FILENAMES": machine.separator.join(libraries)}

    working_ones, problems = [], []
    remedy = "Reinstall or remove it: until then it stops every OpenCL program."
    for driver in search.drivers:
        reply = _ask(["survey"], timeout, only([driver.library]))
        if "error" in reply:
            problems.append(Problem(f"{driver.library} (from {driver.origin})", reply["error"], remedy))
        else:
            working_ones.append(driver.library)
    problems = problems or [Problem("the installed drivers together", error, "Remove one of them.")]
    report = make_report(selection.Inventory(machine, search, (), (), tuple(problems)), None)
    if others := _ask(["survey"], timeout, only(working_ones)).get("value"):
        report["platforms"] = others["platforms"]
        report["problems"] += others["problems"]
    return report, only(working_ones)


def diagnose(timeout: float, *, thorough: bool = False) -> dict[str, Any]:
    """The survey with a `check` of each device, and if `thorough` a `self_test` of each that passes it.

    `ok` says whether at least one device works, and no self-test has failed.
    """
    with tempfile.TemporaryDirectory() as nowhere:
        reply = _ask(["survey"], timeout, {})
        healthy = "error" not in reply
        report, environment = (
            (reply["value"], {}) if healthy else _survey_one_by_one(reply["error"], timeout, nowhere)
        )
        devices = [device for each in report["platforms"] for device in each["devices"]]
        environment = {**environment, "CL_CORE_CACHE_SIZE": "0"}
        for device in devices:
            reply = _ask(["check", str(device["index"])], timeout, environment)
            device["check"] = {
                "ok": "value" in reply,
                "seconds": reply.get("value"),
                "error": reply.get("error"),
            }
            if thorough and "value" in reply:
                print(f"Checking {device['name']}...", file=sys.stderr)
                device["self_test"] = _self_test_of(
                    device["index"], _SELF_TEST_TIMEOUTS * timeout, environment
                )
    working = any(device["check"]["ok"] for device in devices)
    wrong = any(each["error"] for device in devices for each in device.get("self_test", {}).values())
    report["ok"] = working and healthy and not wrong
    report["advice"] = None if working else install_advice(Machine())
    return dict(report)


def main(arguments: Sequence[str] | None = None) -> int:
    """The command line. The exit code is 0 if a device works."""
    parser = argparse.ArgumentParser(
        prog="python -m cl_core", description="List the OpenCL drivers and devices, and test each device."
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument(
        "--check", action="store_true", help="also test the installed packages against NumPy on each device"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=60,
        metavar="SECONDS",
        help="how long a driver may take (default: 60); --check may take three times as long",
    )
    options = parser.parse_args(arguments)
    if not 0 < options.timeout < 1e6:
        parser.error("--timeout must be a positive number of seconds")
    report = diagnose(options.timeout, thorough=options.check)
    print(json.dumps(report, indent=2) if options.json else "\n".join(report_lines(report)))
    return 0 if report["ok"] else 1
