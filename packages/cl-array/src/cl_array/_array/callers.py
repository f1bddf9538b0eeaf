"""Who is asking, for the two protocols in which Python gives an object no other way to tell."""

from __future__ import annotations

import dis
import functools
import sys

# These tell devices apart by an array's class. Dask, for one, would move a reduction's result to NumPy.
_ARRAY_LIBRARIES = frozenset(
    {"cl_core", "cl_compiler", "cl_array", "cl_ka_ext"}
    | {"array_api_compat", "array_api_extra", "dask", "distributed", "scipy", "sklearn", "xarray"}
    | {"json"}  # It would fail all the same, with a message that blames NumPy's type.
)
_TESTS = frozenset({"isscalar", "__instancecheck__"})


@functools.cache
def _is_array_library(module: str | None) -> bool:
    """Code with no module is taken for our generated code."""
    return module is None or module.partition(".")[0] in _ARRAY_LIBRARIES


def is_asked_by_array_library() -> bool:
    """In `__class__`: whether the code that tests a scalar's class needs to see an array."""
    frame = sys._getframe(1).f_back
    while frame is not None and frame.f_code.co_name in _TESTS:
        frame = frame.f_back
    return frame is None or _is_array_library(frame.f_globals.get("__name__"))


def is_called_by(builtin: str) -> bool:
    """In a special method: whether the Python code that led to it is a call of a built-in, by its name."""
    frame = sys._getframe(1).f_back
    if frame is None or builtin not in frame.f_code.co_names:
        return False
    steps = [step for step in dis.get_instructions(frame.f_code) if step.offset <= frame.f_lasti]
    starts = [step.positions and (step.positions.lineno, step.positions.col_offset) for step in steps]
    return any(
        step.argval == builtin and start == starts[-1] for step, start in zip(steps, starts, strict=True)
    )
