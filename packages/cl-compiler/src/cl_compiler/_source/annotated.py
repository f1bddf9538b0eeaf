"""Read annotations, which from Python 3.14 are evaluated late, and may name what was never imported."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format, ForwardRef, get_annotations


def annotations_of(function: FunctionType) -> dict[str, Any]:
    """A function's annotations. One that cannot be evaluated is given as text."""
    if sys.version_info >= (3, 14):
        found = get_annotations(function, format=Format.FORWARDREF).items()
        return {name: each.__forward_arg__ if isinstance(each, ForwardRef) else each for name, each in found}
    return function.__annotations__


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """`inspect.signature`, but an annotation that cannot be evaluated raises nothing."""
    if sys.version_info >= (3, 14):
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)
