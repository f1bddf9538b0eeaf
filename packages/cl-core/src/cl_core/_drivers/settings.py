"""The environment variables that change the code that a driver builds."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from .quirks import Quirks


def apply_defaults(quirks: Quirks) -> None:
    """Set the variables that a driver reads whenever it compiles, in this process as in the helper."""
    for name, value in quirks.defaults:
        os.environ.setdefault(name, value)


def _switches(quirks: Quirks) -> dict[str, str]:
    return {name: f"{words} {os.environ.get(name, '')}".strip() for name, words in quirks.switches}


def build_variables(quirks: Quirks) -> dict[str, str]:
    """The driver's environment variables for a build: the user's, and our own."""
    apply_defaults(quirks)
    theirs = {name: os.environ[name] for name in os.environ if name.startswith(quirks.variables)}
    return theirs | _switches(quirks)


@contextlib.contextmanager
def switched(quirks: Quirks) -> Iterator[None]:
    """Set the driver's switches while it starts. Child processes may run another driver, so they are unset.

    They matter only for what this process compiles itself, such as programs built with pyopencl.
    """
    switches = _switches(quirks)
    before = {name: os.environ[name] for name in switches if name in os.environ}
    os.environ.update(switches)
    try:
        yield
    finally:
        for name in switches:
            del os.environ[name]
        os.environ.update(before)
