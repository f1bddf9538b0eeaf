"""NumPy's settings for floating-point errors, read for a small part of what `np.geterr` costs."""

from __future__ import annotations

import contextvars
import functools
from typing import Any

import numpy as np

IGNORING = contextvars.Context()
"""In a copy of this context, NumPy ignores all errors."""
IGNORING.run(np.seterr, all="ignore")
(_VARIABLE,) = IGNORING  # NumPy keeps its settings in a context variable, as an object that never changes.
settings, DEFAULT = _VARIABLE.get, contextvars.Context().run(_VARIABLE.get)

run_ignoring = IGNORING.copy().run
"""Calls a function with all errors ignored. It raises RuntimeError if another call is under way."""


@functools.lru_cache(64)
def _context(current: object) -> contextvars.Context:
    """A context with the current settings, but without their warnings."""
    actions: dict[str, Any] = {
        name: action for name, action in np.geterr().items() if action not in ("ignore", "warn")
    }
    if not actions:
        return IGNORING
    context = IGNORING.copy()
    context.run(np.seterr, **actions)
    context.run(np.seterrcall, np.geterrcall())
    return context


def quiet() -> contextvars.Context:
    """A context in which NumPy does not warn, since kernels cannot. Its other actions still apply."""
    return IGNORING.copy() if settings() is DEFAULT else _context(settings()).copy()


def is_acting() -> bool:
    """Whether some floating-point error is to raise, call, print or log."""
    return settings() is not DEFAULT and _context(settings()) is not IGNORING
