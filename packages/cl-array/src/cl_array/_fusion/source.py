"""Expressions as the input of other kernels, such as reductions and scans."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import cl_array as xp
import cl_core as cl
from cl_array._fusion import schedule
from cl_array._fusion.arrangement import Arrangement, arrange, axes_of, bind, collapse
from cl_array._fusion.graph import Node, gather, weigh
from cl_array._fusion.program import Program, reader
from cl_array._fusion.reuse import worth_storing
from cl_array._fusion.tracing import Outline, spelled_out, trace
from cl_array._language import clc, kernel
from cl_array._layout import new_view, restrided

if TYPE_CHECKING:
    from cl_array._array import CLArray


class Source(NamedTuple):
    """A kernel argument whose elements are computed as they are read."""

    read: Callable[..., Any]
    arguments: tuple[Any, ...]


def elements(source: Source, *index: Any) -> Any:
    """In a kernel: the element of each of a source's arrays. There is one index for each group of axes."""
    return source.read(source.arguments, index)


def element(source: Source, *index: Any) -> Any:
    """In a kernel: the element of a source's only array."""
    return source.read(source.arguments, index)[0]


_reader = functools.lru_cache(4096)(reader)


def trace_for_reading(roots: Sequence[Node]) -> tuple[Outline, list[Any]]:
    """The outline and items, after storing what is worth it. They hold until memory is next written."""
    marks: list[Any] = []
    items: list[Any] = []
    first = roots[0]
    with schedule.lock:
        is_plain = len(roots) == 1 and first.view is not None
        if not is_plain and any(root.view is None for root in roots):
            if first.size and (chosen := worth_storing(roots, first.size, kept=False)):
                schedule.store_all(chosen, tidy=False)
            if not first.size or (len(roots) > 1 and weigh(gather(roots, {})) > schedule.MAX_WEIGHT):
                schedule.store_all(roots)
        trace(roots, marks, items, {})
    return tuple(marks), items


@functools.lru_cache(4096)
def _plan(
    outline: Outline, shape: tuple[int, ...], groups: tuple[tuple[int, ...], ...]
) -> tuple[Callable[..., Any], Arrangement]:
    steps, results, geometry = spelled_out(outline)
    axes = axes_of(geometry, shape)
    parts = [collapse([axes[axis] for axis in group]) for group in groups or (range(len(shape)),)]
    arrangement = arrange(geometry, parts)
    return _reader(Program(steps, results, arrangement.patterns, arrangement.ranks)), arrangement


def fused(arrays: CLArray | Sequence[CLArray], *groups: Sequence[int]) -> Source:
    """One array, or several of one shape, as a source. Each group of axes is flattened into one index.

    With no groups there is one flat index. Launch the kernel before anything else writes to memory.
    """
    roots = [array._node for array in arrays] if isinstance(arrays, Sequence) else [arrays._node]
    outline, items = trace_for_reading(roots)
    read, arrangement = _plan(outline, roots[0].shape, tuple(map(tuple, groups)))
    return Source(read, bind(items, arrangement))


@kernel
def _generate(function: Any, target: Any, *arguments: Any) -> None:
    index = clc.global_id(0)
    target[index] = function(index, *arguments)


def generate(
    function: Callable[..., Any],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    device: cl.Device,
    *arguments: Any,
) -> CLArray:
    """A new array whose element at each flat index is `function(index, *arguments)`."""
    view = new_view(shape, dtype, device)
    result = xp.CLArray(view)
    if size := result.size:
        _generate(function, restrided(view, (size,), (dtype.itemsize,)), *arguments, global_size=size)
    return result
