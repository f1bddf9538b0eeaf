"""What all reductions and scans share: the typing of the user's function, and the initial value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cl_compiler._collective.flat import Form
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import PyValue, as_tuple

TOTAL, INCLUSIVE, EXCLUSIVE = "total", "inclusive", "exclusive"

Combine = Callable[[Any, Any], Any]
Algorithm = Callable[[bool, Combine, Any, str], tuple[Any, bool]]
"""A kernel-language function of (live, combine, flat value, mode), which stopped items run too.

It returns the result, and whether this is the first live item, which an exclusive scan gives no value.
"""


def reduce(context: Context, name: str, algorithm: Algorithm, op: PyValue, value: PyValue) -> PyValue:
    """Compile a reduction."""
    form = Form(context, value)
    combine = form.operation(op, name)
    return form.restore(
        as_tuple(as_tuple(context.everyone(algorithm, combine, form.flatten(value), TOTAL))[0])
    )


def scan(
    context: Context, name: str, algorithm: Algorithm, op: PyValue, value: PyValue, initial: PyValue
) -> PyValue:
    """Compile a scan, which is exclusive if it has an initial value."""
    form = Form(context, value)
    if initial is not None:
        form.admit(initial, "the initial value")
    combine = form.operation(op, name)
    mode = INCLUSIVE if initial is None else EXCLUSIVE
    result, first = as_tuple(context.everyone(algorithm, combine, form.flatten(value), mode))
    if initial is not None:
        result = context.call(_start_from, combine, form.flatten(initial), result, first)
    return form.restore(as_tuple(result))


def _start_from(combine: Combine, initial: Any, prefix: Any, first: bool) -> Any:
    return initial if first else combine(initial, prefix)
