"""`RandomState`, which is NumPy's own generator with its arrays uploaded."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_array._array.arguments import common_device
from cl_array._array.clarray import CLArray
from cl_array._functions.delegated import on_device
from cl_array._functions.host import call_on_host, host_form


class RandomState:
    """NumPy's `RandomState`, with exactly its numbers. It draws on the host, and uploads arrays."""

    __module__ = "cl_array.random"

    def __init__(self, seed: Any = None) -> None:
        self._numpy = np.random.RandomState(host_form(seed))

    def __getstate__(self) -> np.random.RandomState:
        return self._numpy

    def __setstate__(self, state: np.random.RandomState) -> None:
        self._numpy = state

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"'RandomState' object has no attribute {name!r}")
        method = getattr(self._numpy, name)

        def draw(*arguments: Any, **options: Any) -> Any:
            drawn = call_on_host(method, arguments, options)
            if name == "get_state" or not isinstance(drawn, np.ndarray):
                return drawn
            return on_device(drawn, common_device((*arguments, *options.values())))

        return draw

    def shuffle(self, x: Any) -> None:
        """Put the rows of an array, or the items of a list, in random order, in place."""
        if isinstance(x, CLArray):
            x[...] = x[self._numpy.permutation(len(x))]
        else:
            self._numpy.shuffle(x)
