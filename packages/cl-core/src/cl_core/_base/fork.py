"""Refusing to use a driver in a forked child, where its threads no longer exist and it would hang."""

import os
from typing import NoReturn

from .errors import DeviceError

_started = False
inherited = False


def _after_fork() -> None:
    global inherited
    inherited = _started


def refuse() -> NoReturn:
    """Raise the error for driver use in a forked child."""
    raise DeviceError(
        "OpenCL was started before this process was forked, and drivers do not survive a fork. "
        'Start workers with multiprocessing.get_context("spawn"), or fork before the first use of a device.'
    )


def check() -> None:
    """Call before any use of a driver."""
    global _started
    if inherited:
        refuse()
    _started = True


class RefusingLock:
    """Replaces each device's lock in a forked child, so that the launch path needs no check of its own."""

    def __enter__(self) -> NoReturn:
        refuse()

    def __exit__(self, *exception: object) -> None:
        """Never reached."""


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
