"""The public names that compiled functions use or raise."""

from __future__ import annotations


class PerformanceWarning(UserWarning):
    """An innermost loop of a `jit` function runs in CPython, or SciPy downloads the operand of a product."""

    __module__ = "cl_array"


def prange(*arguments: int) -> range:
    """`range`, with your word that the iterations are independent apart from reductions such as `s += x`."""
    return range(*arguments)
