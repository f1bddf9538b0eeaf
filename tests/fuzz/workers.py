"""What campaigns share: their options, their worker processes and their summary."""

import collections
import contextlib
import multiprocessing
import multiprocessing.connection
import os
import time
from pathlib import Path

import cl_core as cl
from cl_core.extend import quirks
from fuzz.trial import Disagreement, Outcome
from restrictions import resolve


def _seeds(text):
    first, *rest = map(int, text.split(":"))
    return range(first, *rest or [first + 1])


def add_arguments(parser):
    """Give a command line the options that `outcomes` reads."""
    parser.add_argument("seeds", type=_seeds, help="one seed, FIRST:END or FIRST:END:STEP")
    parser.add_argument("--device", help="a selector (default: the default device)")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no seed after this long")
    parser.add_argument("--patience", type=float, default=600, help="the seconds after which a seed hangs")
    parser.add_argument("--show", type=int, default=20, help="how many disagreements to print in full")
    parser.add_argument("--save", type=Path, help="a folder for the programs that disagree")


def _serve(work, pipe, options):
    # No kernel comes twice, so the caches would only cost time and disk.
    os.environ.update(CL_CORE_CACHE_SIZE="0", POCL_KERNEL_CACHE="0", CUDA_CACHE_DISABLE="1")
    if options.device:
        cl.set_device(resolve(options.device))
    # PoCL compiles a kernel once more for a binary, and runs nothing of that. A crash here is caught anyway.
    if quirks(cl.device()).group_size_variable:
        cl.device()._state.uses_helper = False
    work(pipe, options)


class _Worker:
    """A process for one seed at a time, so that a driver that crashes or hangs is a finding like others."""

    def __init__(self, work, options):
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(work, far_end, options), daemon=True)
        self.process.start()
        far_end.close()
        self.seed, self.since = None, 0

    def give(self, seed):
        self.seed, self.since = seed, time.monotonic()
        self.pipe.send(seed)

    def take(self):
        """The outcome and the program. There is no program if the process died or had to be ended."""
        kind = "hang"
        if self.pipe.poll():
            try:
                return self.pipe.recv()
            except (EOFError, ConnectionError):
                kind = "crash"
        self.end()
        return Outcome(collections.Counter(), Disagreement(kind, f"exit code {self.process.exitcode}")), None

    def end(self):
        self.process.kill()
        self.process.join()


def outcomes(work, options):
    """Each seed, with the outcome and the program that `work(pipe, options)` sends for it."""
    seeds, end = collections.deque(options.seeds), time.monotonic() + options.seconds
    idle, busy = [], []
    while True:
        while seeds and len(busy) < options.processes and time.monotonic() < end:
            busy.append(idle.pop() if idle else _Worker(work, options))
            busy[-1].give(seeds.popleft())
        if not busy:
            break
        ready = multiprocessing.connection.wait([worker.pipe for worker in busy], 5)
        late = time.monotonic() - options.patience
        for worker in [worker for worker in busy if worker.pipe in ready or worker.since < late]:
            busy.remove(worker)
            outcome, program = worker.take()
            # After a stray access, NVIDIA's driver fails every later command of the process.
            if outcome.disagreement:
                worker.end()
            else:
                idle.append(worker)
            yield worker.seed, outcome, program
    for worker in idle:
        worker.give(None)
        worker.process.join()


@contextlib.contextmanager
def isolated(work, options):
    """A function that gives the outcome of one request, from a worker that is replaced if it dies."""
    worker = _Worker(work, options)

    def ask(request):
        nonlocal worker
        worker.give(request)
        worker.pipe.poll(options.patience)
        outcome, program = worker.take()
        if program is None:
            worker = _Worker(work, options)
        return outcome

    try:
        yield ask
    finally:
        worker.end()


def summarise(device, options, counts, failed, started):
    """Print what a campaign counted, and give its exit status."""
    tried = options.seeds[: counts.pop("seeds", 0)]
    print(f"\n{device}: seeds {tried.start}:{tried.stop} in {time.monotonic() - started:.0f} s")
    counts["disagreements"] = sum(map(len, failed.values()))
    print(*(f"{count:9} {what}" for what, count in sorted(counts.items())), sep="\n")
    for kind, seeds in failed.items():
        print(f"{kind}:", *sorted(seeds))
    return int(bool(failed))
