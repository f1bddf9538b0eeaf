"""The environment variables that change the code that a driver builds."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias

from .quirks import Quirks

BuildMode: TypeAlias = Literal["normal", "cautious", "scalar"]
"""How far a driver optimises. "cautious" adds `cautious_switches`; "scalar" also stops its vectoriser."""


def nearest(quirks: Quirks, wanted: BuildMode) -> BuildMode:
    """The mode that a driver has a setting for."""
    if wanted == "scalar" and quirks.without_vectoriser:
        return wanted
    return "cautious" if wanted != "normal" and quirks.cautious_switches else "normal"


def apply_defaults(quirks: Quirks) -> None:
    """Set the variables that a driver reads whenever it compiles, in this process as in the helper."""
    for name, value in quirks.defaults:
        os.environ.setdefault(name, value)


def switches(quirks: Quirks, mode: BuildMode) -> dict[str, str]:
    """The variables that turn a driver's faulty optimisations off, with the user's own values appended."""
    variables: dict[str, str] = {}
    for name, words in (
        *quirks.switches,
        *(quirks.cautious_switches if mode != "normal" else ()),
        *(quirks.retry_switches if mode == "scalar" else ()),
    ):
        variables[name] = f"{words} {variables.get(name, os.environ.get(name, ''))}".strip()
    return variables | dict(quirks.without_vectoriser if mode == "scalar" else ())


def build_variables(quirks: Quirks, mode: BuildMode) -> dict[str, str]:
    """The driver's environment variables for a build: the user's, and our own."""
    apply_defaults(quirks)
    theirs = {name: os.environ[name] for name in os.environ if name.startswith(quirks.variables)}
    return theirs | switches(quirks, mode)


@contextlib.contextmanager
def temporarily(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set or, with None, remove variables for a driver that starts in this block."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
