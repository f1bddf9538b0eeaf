"""Expressions as the input of other kernels, such as reductions and scans."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._base.language import build_kernel, clc
from cl_array._base.layout import new_view, restrided
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node, gather, weigh
from cl_array._lazy.reuse import worth_storing
from cl_array._lazy.tracing import bind, trace
from cl_array._planning.arrangement import Arrangement, arrange, axes_of, collapse
from cl_array._planning.expression import Outline, Program, reader, spelled_out

_Groups = tuple[tuple[int, ...], ...]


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


class _LateSource:
    """A source with pending values. Any write, by any thread, may change the memory that they are computed
    from, so it becomes a `Source` only at each launch."""

    __slots__ = ("arrays", "groups", "roots")

    def __init__(self, arrays: Sequence[CLArray], roots: Sequence[Node], groups: _Groups) -> None:
        self.arrays = arrays  # A write stores only the values that an array has.
        self.roots = roots
        self.groups = groups


def _store_reused(roots: Sequence[Node]) -> None:
    first = roots[0]
    if first.size and (chosen := worth_storing(roots, first.size, kept=False)):
        schedule.store_all(chosen, tidy=False)
    if not first.size or (len(roots) > 1 and weigh(gather(roots, {})) > schedule.MAX_WEIGHT):
        schedule.store_all(roots)


def trace_for_reading(node: Node) -> tuple[Outline, list[Any]]:
    """The outline and items, after storing what is worth it. Hold `schedule.lock` until they are launched."""
    marks: list[Any] = []
    items: list[Any] = []
    if node.view is None:
        _store_reused((node,))
    trace((node,), marks, items, {})
    return tuple(marks), items


@functools.lru_cache(4096)
def _plan(
    outline: Outline, shape: tuple[int, ...], groups: _Groups
) -> tuple[Callable[..., Any], Arrangement]:
    steps, results, geometry = spelled_out(outline)
    axes = axes_of(geometry, shape)
    parts = [collapse([axes[axis] for axis in group]) for group in groups or (range(len(shape)),)]
    arrangement = arrange(geometry, parts)
    return _reader(Program(steps, results, arrangement.patterns, arrangement.ranks)), arrangement


def _source(roots: Sequence[Node], groups: _Groups) -> Source:
    marks: list[Any] = []
    items: list[Any] = []
    trace(roots, marks, items, {})
    read, arrangement = _plan(tuple(marks), roots[0].shape, groups)
    return Source(read, bind(items, arrangement))


def fused(arrays: CLArray | Sequence[CLArray], *groups: Sequence[int]) -> Source:
    """One array, or several of one shape, as a source. Each group of axes is flattened into one index.

    With no groups there is one flat index. Pass it, alone or inside tuples, to a `@kernel`.
    """
    arrays = tuple(arrays) if isinstance(arrays, Sequence) else (arrays,)
    roots, axes = [array._node for array in arrays], tuple(map(tuple, groups))
    if all(root.view is not None for root in roots):
        return _source(roots, axes)
    with schedule.lock:
        _store_reused(roots)
    return cast(Source, _LateSource(arrays, roots, axes))


def _store_arrays(arguments: tuple[Any, ...]) -> bool:
    """Store the pending arrays among a launch's arguments, and say whether there are late sources too."""
    found = False
    for argument in arguments:
        kind = type(argument)
        if kind is _LateSource:
            found = True
        elif kind is CLArray:
            if argument._node.view is None:
                schedule.view_of(argument._node)
        elif kind is not Source and isinstance(argument, tuple) and _store_arrays(argument):
            found = True
    return found


def _resolved(argument: Any) -> Any:
    kind = type(argument)
    if kind is _LateSource:
        return _source(argument.roots, argument.groups)
    if kind is not Source and isinstance(argument, tuple):
        return tuple.__new__(kind, map(_resolved, argument))
    return argument


def launch_with_sources(built: Callable[..., Any], arguments: tuple[Any, ...], sizes: dict[str, Any]) -> Any:
    """Launch a kernel, with no write between reading the graph for its sources and enqueuing it."""
    # Storing comes first since a kernel compiles under a lock of its own, which must come after the graph's.
    if not _store_arrays(arguments):
        return built(*arguments, **sizes)
    with schedule.lock:
        return built(*map(_resolved, arguments), **sizes)


def kernel(function: Callable[..., None] | None = None, /, **options: Any) -> Callable[..., Any]:
    """Decorate a kernel of this library. It is made at its first launch, so importing needs no compiler."""
    if function is None:
        return lambda function: kernel(function, **options)
    built = None

    def launch(*arguments: Any, **sizes: Any) -> Any:
        nonlocal built
        if built is None:
            built = build_kernel(function, **options)
        return launch_with_sources(built, arguments, sizes)

    return launch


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
    result = CLArray(view)
    if size := result.size:
        _generate(function, restrided(view, (size,), (dtype.itemsize,)), *arguments, global_size=size)
    return result


def divided(position: Any, extent: Any) -> tuple[int, int]:
    """In a kernel: `divmod` of numbers that are not negative. Unsigned, it needs no correction or check."""
    quotient = int(np.uint64(position) // np.uint64(extent))
    return quotient, position - quotient * extent
