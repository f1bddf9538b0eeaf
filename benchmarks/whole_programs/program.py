"""The record of one program: its function, its inputs, and the check of an answer against NumPy's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

SIZES = ("tiny", "small", "large")


class Outcome(NamedTuple):
    """What a call returned, and its arguments afterwards."""

    result: Any
    arguments: Sequence[Any]


@dataclass(frozen=True)
class Program:
    """A function, and `make(size, dtype)`, which gives fresh arguments that are the same at every call.

    An error is measured against the largest magnitude in its array, and may be `tolerance` in float64 and
    `single_tolerance` in float32. Integers must be equal. `outliers` is the fraction of an array that may
    differ, where rounding decides the answer on a fractal's edge. Tags are "blas_bound" and "serial".
    """

    name: str
    function: Callable[..., Any]
    make: Callable[..., tuple[Any, ...]]
    tolerance: float = 1e-9
    single_tolerance: float = 1e-3
    outliers: float = 0.0
    tags: tuple[str, ...] = ()

    def expected(self, size: str, dtype: DTypeLike = np.float64) -> Outcome:
        """Run the function with NumPy."""
        arguments = self.make(size, dtype)
        return Outcome(self.function(*arguments), arguments)

    def check(
        self, result: Any, arguments: Sequence[Any], expected: Outcome, dtype: DTypeLike = np.float64
    ) -> None:
        """Raise AssertionError unless a call's result, and its arguments afterwards, agree with NumPy's.

        In float64 the dtypes must agree too. A device with only float32 cannot match those.
        """
        double = np.dtype(dtype) == np.float64
        self._compare("result", result, expected.result, double)
        self._compare("arguments", arguments, expected.arguments, double)

    def _compare(self, where: str, actual: Any, wanted: Any, double: bool) -> None:
        def require(condition: Any, fault: str) -> None:
            if not condition:
                raise AssertionError(f"{self.name}: {where} {fault}")

        if wanted is None or isinstance(wanted, str):
            require(type(actual) is type(wanted) and actual == wanted, f"is not {wanted!r}")
            return
        if isinstance(wanted, tuple | list):
            require(isinstance(actual, tuple | list), f"is a {type(actual).__name__}, not a sequence")
            require(len(actual) == len(wanted), f"has {len(actual)} items, not {len(wanted)}")
            for index, (one, other) in enumerate(zip(actual, wanted, strict=True)):
                self._compare(f"{where}[{index}]", one, other, double)
            return
        actual, wanted = np.asarray(actual.get() if hasattr(actual, "get") else actual), np.asarray(wanted)
        require(actual.shape == wanted.shape, f"has shape {actual.shape}, not {wanted.shape}")
        same_type = actual.dtype == wanted.dtype if double else actual.dtype.kind == wanted.dtype.kind
        require(same_type, f"has dtype {actual.dtype}, not {wanted.dtype}")
        if np.array_equal(actual, wanted):
            return
        if wanted.dtype.kind in "fc":
            scale = np.abs(wanted).max(initial=0, where=np.isfinite(wanted))
            allowed = float(scale) * (self.tolerance if double else self.single_tolerance)
            wrong = ~np.isclose(actual, wanted, rtol=0, atol=allowed, equal_nan=True)
        else:
            wrong = actual != wanted
        if (count := np.count_nonzero(wrong)) > self.outliers * wanted.size:
            first = tuple(int(index) for index in np.argwhere(wrong)[0])
            example = f"at {first} it is {actual[first]}, not {wanted[first]}"
            require(False, f"differs in {count} of {wanted.size} elements: {example}")


def with_precision(value: Any, dtype: DTypeLike) -> Any:
    """A real or complex array in the precision of `dtype`. Anything else is returned as it is."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fc":
        return value
    return value.astype(np.result_type(dtype, np.complex64) if value.dtype.kind == "c" else dtype, copy=False)


def define(
    function: Callable[..., Any],
    inputs: Callable[..., tuple[Any, ...]],
    *sizes: int | tuple[int, ...],
    **fields: Any,
) -> Program:
    """The record of a function whose arguments are `inputs(rng, *numbers)`, given each size's numbers."""
    numbers = {name: np.atleast_1d(size).tolist() for name, size in zip(SIZES, sizes, strict=True)}

    def make(size: str, dtype: DTypeLike = np.float64) -> tuple[Any, ...]:
        arguments = inputs(np.random.default_rng(2718), *numbers[size])
        return tuple(with_precision(argument, dtype) for argument in arguments)

    return Program(function.__name__, function, make, **fields)
