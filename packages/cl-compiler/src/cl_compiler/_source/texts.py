"""The places where Python may have kept a function's text."""

from __future__ import annotations

import io
import linecache
import sys
from collections.abc import Iterator
from types import FunctionType


def candidates(function: FunctionType) -> Iterator[list[str]]:
    """The lines of each text that may define the function. Any of them may be stale or unrelated."""
    file = function.__code__.co_filename
    # Besides files, linecache serves zip imports, notebooks, doctests and the prompt of Python 3.13.
    remembered = linecache.getlines(file, function.__globals__)
    if remembered:
        yield remembered
        linecache.checkcache(file)  # The module may have been edited and then reloaded.
        current = linecache.getlines(file, function.__globals__)
        if current and current is not remembered:
            yield current
    if file == "<string>":  # python -c
        for argument in sys.orig_argv[1:]:
            if "def" in argument or "lambda" in argument:
                yield io.StringIO(argument.removeprefix("-c"), newline=None).readlines()
