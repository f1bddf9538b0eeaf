"""The environment variables that change the code that a driver builds."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias

from .quirks import Quirks

Vectorising: TypeAlias = Literal["everything", "items", "nothing"]
"""What a driver may vectorise. With less than everything, it also gets its cautious switches."""


def nearest(quirks: Quirks, wanted: Vectorising) -> Vectorising:
    """The choice that a driver has a setting for."""
    if wanted == "nothing" and quirks.without_vectoriser:
        return wanted
    return "items" if wanted != "everything" and quirks.cautious_switches else "everything"


def apply_defaults(quirks: Quirks) -> None:
    """Set the variables that a driver reads whenever it compiles, in this process as in the helper."""
    for name, value in quirks.defaults:
        os.environ.setdefault(name, value)


def switches(quirks: Quirks, vectorising: Vectorising) -> dict[str, str]:
    """The variables that turn a driver's faulty optimisations off, with the user's own values appended."""
    variables: dict[str, str] = {}
    for name, words in (
        *quirks.switches,
        *(quirks.cautious_switches if vectorising != "everything" else ()),
    ):
        variables[name] = f"{words} {variables.get(name, os.environ.get(name, ''))}".strip()
    return variables | dict(quirks.without_vectoriser if vectorising == "nothing" else ())


def build_variables(quirks: Quirks, vectorising: Vectorising) -> dict[str, str]:
    """The driver's environment variables for a build: the user's, and our own."""
    apply_defaults(quirks)
    theirs = {name: os.environ[name] for name in os.environ if name.startswith(quirks.variables)}
    return theirs | switches(quirks, vectorising)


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
