"""The environment variables that each launch reads."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any


def _reader(name: str) -> Callable[[], str | None]:
    # For a variable that is not set, `os.environ.get` takes a quarter as long as a whole launch.
    environment: Any = os.environ
    values, key = environment._data, environment.encodekey(name)

    def read() -> str | None:
        return os.environ.get(name) if key in values else None

    return read


target = _reader("CL_COMPILER_TARGET")
simulate = _reader("CL_COMPILER_SIMULATE")
