"""A process for each peer, so that one that hangs or crashes loses only the program at hand."""

from __future__ import annotations

import argparse
import multiprocessing
import signal
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from whole_programs import Program

from .libraries import LIBRARIES
from .measuring import TINY_FUNCTION, Measurement, Trial, load_programs


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


def _serve(connection: Connection, peer: str, options: argparse.Namespace, folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    source = load_programs(options.programs)
    programs = {program.name: program for program in [TINY_FUNCTION, *source.PROGRAMS]}
    library = None
    while True:
        measurement = connection.recv()
        try:
            library = library or LIBRARIES[peer](options, source.port)
            if measurement.size == "tiny":
                trial = Trial(programs[measurement.program], library, options, folder)
            trial.measure(measurement)
        except Exception as error:
            measurement = replace(measurement, seconds=[], first_call=None, error=_describe(error))
        connection.send(measurement)


class Worker:
    """The parent's end of a peer's process, which is started again if it was lost."""

    def __init__(self, peer: str, options: argparse.Namespace, folder: Path) -> None:
        self.peer, self.options, self.folder = peer, options, folder
        self.process = None

    def measure(self, program: Program) -> list[Measurement]:
        """The tiny size, then the chosen ones. A failure or a bound stands for the larger sizes too."""
        found: list[Measurement] = []
        for size in dict.fromkeys(["tiny", *self.options.sizes]):
            if found and (found[-1].error or found[-1].bound):
                found.append(replace(found[-1], size=size))
            else:
                found.append(self._ask(Measurement(program.name, size, self.peer)))
        return found

    def _ask(self, measurement: Measurement) -> Measurement:
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.connection, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs, self.peer, self.options, self.folder))
            self.process.start()
            theirs.close()
        self.connection.send(measurement)
        try:
            if self.connection.poll(self.options.patience):
                return self.connection.recv()
            measurement.error = f"no answer in {self.options.patience:g} s"
        except (EOFError, ConnectionError):
            self.process.join()
            measurement.error = f"its process ended with status {self.process.exitcode}"
        self.stop()
        return measurement

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.process = None
