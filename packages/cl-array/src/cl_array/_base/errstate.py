"""NumPy's settings for floating-point errors, read for a small part of what `np.geterr` costs."""

from __future__ import annotations

import contextvars
import functools
from typing import Any

import numpy as np

_IGNORING = contextvars.Context()
_IGNORING.run(np.seterr, all="ignore")
(_VARIABLE,) = _IGNORING  # NumPy keeps its settings in a context variable, as an object that never changes.
_settings, _DEFAULT = _VARIABLE.get, contextvars.Context().run(_VARIABLE.get)


@functools.lru_cache(64)
def _context(settings: object) -> contextvars.Context:
    """A context with the current settings, but without their warnings."""
    actions: dict[str, Any] = {
        name: action for name, action in np.geterr().items() if action not in ("ignore", "warn")
    }
    if not actions:
        return _IGNORING
    context = _IGNORING.copy()
    context.run(np.seterr, **actions)
    context.run(np.seterrcall, np.geterrcall())
    return context


def quiet() -> contextvars.Context:
    """A context in which NumPy does not warn, since kernels cannot. Its other actions still apply."""
    return _IGNORING.copy() if _settings() is _DEFAULT else _context(_settings()).copy()


def is_acting() -> bool:
    """Whether some floating-point error is to raise, call, print or log."""
    return _settings() is not _DEFAULT and _context(_settings()) is not _IGNORING
