"""The build helper: a process in which a CPU driver's compiler runs, so that it cannot crash the user's.

The helper also starts with the driver's settings in place, whatever this process did with the driver first.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

from pyopencl import _cl

from .._base.locks import new_lock
from . import helper_main
from .quirks import Quirks
from .settings import BuildMode, build_variables


class Target(NamedTuple):
    """How the helper finds a device: the driver's libraries, the platform's name and version, its name."""

    libraries: list[str]
    platform: list[str]
    device: str


class Unavailable(Exception):
    """No helper can run here, as in a program that embeds Python and has no interpreter to start."""


class Died(Exception):
    """The helper ended during a build. `killed` says that something other than the driver ended it."""

    def __init__(self, status: int, output: str) -> None:
        cause = signal.strsignal(-status) if status < 0 else f"exit code {status}"
        super().__init__("\n".join([f"the driver's compiler crashed ({cause})", *output.splitlines()[-10:]]))
        self.killed = -status in (9, signal.SIGTERM, signal.SIGINT)


def has_interpreter() -> bool:
    """Whether this program can start Python. A frozen one, or one that embeds Python, cannot."""
    return not getattr(sys, "frozen", False) and "python" in os.path.basename(sys.executable or "").lower()


def _stop(process: subprocess.Popen[bytes], output: IO[bytes], parent: int) -> None:
    if os.getpid() == parent:  # A fork leaves the helper to its parent.
        process.kill()
        process.wait()
    else:
        process.returncode = 0
    for stream in (process.stdin, process.stdout, output):
        assert stream is not None
        stream.close()


class _Process:
    """One helper. It is stopped when it is dropped, and at exit."""

    def __init__(self, target: Target, settings: Mapping[str, str]) -> None:
        if not has_interpreter():
            raise Unavailable("this program has no Python interpreter to start")
        self.settings = settings
        self._ready = False
        environment = {**os.environ, **settings}
        if target.libraries:  # Other drivers need not start.
            environment |= {
                "OCL_ICD_VENDORS": os.devnull,
                "OCL_ICD_FILENAMES": os.pathsep.join(target.libraries),
            }
        try:
            self._output = tempfile.TemporaryFile()  # noqa: SIM115
            # It has none of our streams and is outside our process group, so a terminal's Ctrl-C misses it.
            self.process = subprocess.Popen(
                [sys.executable, "-S", "-P", helper_main.__file__],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._output,
                env=environment,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise Unavailable(str(error)) from None
        self.stop = weakref.finalize(self, _stop, self.process, self._output, os.getpid())
        # The symbols of pyopencl's extension module include those of the loader that it links.
        loader = "OpenCL.dll" if sys.platform == "win32" else _cl.__file__
        with contextlib.suppress(OSError):  # The first build reports that.
            self._send({"loader": loader, "platform": target.platform, "device": target.device})

    def _send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin is not None
        helper_main.send(self.process.stdin, message)

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        """Send a request and wait for the reply."""
        assert self.process.stdout is not None
        try:
            if not self._ready:
                helper_main.receive(self.process.stdout)
                self._ready = True
            self._send(request)
            return helper_main.receive(self.process.stdout)
        except (EOFError, BrokenPipeError):
            status = self.process.wait()
        self._output.seek(0)
        death = Died(status, self._output.read().decode(errors="replace").strip())
        raise death if self._ready or death.killed else Unavailable(str(death))


class Helper:
    """Builds for one device, one at a time, in a process that restarts after a crash or new settings."""

    def __init__(self, target: Target, quirks: Quirks, mode: BuildMode) -> None:
        self._target, self._quirks, self._mode = target, quirks, mode
        self._lock = new_lock()
        self._idle: _Process | None = None
        self._started = False

    def _settings(self) -> dict[str, str]:
        return build_variables(self._quirks, self._mode)

    def start(self) -> None:
        """Let the driver load in the background, ahead of the first build."""
        if not self._started:
            self._started = True
            with self._lock, contextlib.suppress(Unavailable):  # The first build reports that.
                self._idle = self._idle or _Process(self._target, self._settings())

    def stop(self) -> None:
        """End the process, so that the next build has a fresh one."""
        with self._lock:
            self._idle = None

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        """Have the process build. Raises `Died` or `Unavailable`."""
        self._started = True
        settings = self._settings()
        with self._lock:
            # The process is reused only after a whole exchange, so no interrupt leaves an old reply.
            helper, self._idle = self._idle, None
            if helper is None or helper.settings != settings or helper.process.poll() is not None:
                helper = _Process(self._target, settings)
            try:
                reply = helper.ask(request)
            except BaseException:
                helper.stop()
                raise
            self._idle = helper
            return reply
