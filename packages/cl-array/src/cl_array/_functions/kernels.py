"""What an array function needs to write its own kernels, which can read pending expressions directly."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._base.language import build_kernel, clc, compiler
from cl_array._base.layout import new_view, restrided
from cl_array._base.tuning import MAX_WEIGHT
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node, gather
from cl_array._lazy.reuse import worth_materialising
from cl_array._lazy.tracing import trace_all
from cl_array._lazy.weights import weigh
from cl_array._planning.arrangement import arrange, axes_of, collapse
from cl_array._planning.expression import FusedExpression, Outline, parse_outline, reader
from cl_array._planning.shapes import class_of

_Groups = tuple[tuple[int, ...], ...]


class FusedInput(NamedTuple):
    """A kernel argument whose elements are computed from an expression as they are read."""

    read: Callable[..., Any]
    arguments: tuple[Any, ...]


def elements(source: FusedInput, *index: Any) -> Any:
    """In a kernel: a tuple with one element of each array. Give one index for each group of axes."""
    return source.read(source.arguments, index)


def element(source: FusedInput, *index: Any) -> Any:
    """In a kernel: `elements` for an input with one array."""
    return source.read(source.arguments, index)[0]


@dataclass(slots=True)
class _PendingInput:
    """A `FusedInput` that is traced at each launch, since a write in between may materialise its nodes."""

    arrays: Sequence[CLArray]  # Keeps the owners alive: a write materialises only nodes that have one.
    roots: Sequence[Node]
    groups: _Groups


def _materialise_reused(roots: Sequence[Node]) -> None:
    """Before a kernel reads some nodes, materialise their reused parts, and any that do not fit in it."""
    first = roots[0]
    if not first.size:
        schedule.materialise_all(roots)
    elif len(roots) > 1:
        _, _, parts, _, _, inner = trace_all(roots, first.size, packs=False)
        candidates = [*inner, *[root for root in dict.fromkeys(roots) if root.view is None]]
        schedule.materialise_all(worth_materialising(candidates, parts, first.size, roots), release=False)
        if weigh(gather(roots, {})) > MAX_WEIGHT:
            schedule.materialise_all(roots)
    else:
        schedule.traced_for_reading(first)


@functools.lru_cache(4096)
def _plan_class(outline: Outline, largest: tuple[int, ...], groups: _Groups) -> FusedInput:
    steps, results, layouts = parse_outline(outline, largest)
    axes = axes_of(layouts, largest)
    parts = [collapse([axes[axis] for axis in group]) for group in groups or (range(len(axes)),)]
    template, patterns, ranks = arrange(layouts, parts, len(axes))
    return FusedInput(reader(FusedExpression(steps, results, patterns, ranks)), template)


@functools.lru_cache(4096)
def _plan(outline: Outline, shape: tuple[int, ...], groups: _Groups) -> tuple[FusedInput, tuple[int, ...]]:
    """An input with the template of its arguments in their place, and the shape to fill that with."""
    outline, largest, strides = class_of(outline, shape)
    return _plan_class(outline, largest, groups), shape + strides


def traced(roots: Sequence[Node], groups: _Groups = ()) -> FusedInput:
    """Some nodes as a `@kernel`'s argument. Unless all are stored, hold the graph's lock to the launch."""
    (outline, operands), shape = trace_all(roots)[:2], roots[0].shape
    (read, template), shape = _plan(outline, shape, groups)
    return FusedInput(read, compiler.fill(template, operands, shape))


def fused(arrays: CLArray | Sequence[CLArray], *groups: Sequence[int]) -> FusedInput:
    """One array, or several of one shape, as an argument for a `@kernel`, alone or inside tuples.

    Each group of axes is flattened into one index. With no groups there is one flat index.
    """
    arrays = tuple(arrays) if type(arrays) is not CLArray else (arrays,)
    roots, axes = [array._node for array in arrays], tuple(map(tuple, groups))
    if all(root.view is not None for root in roots):
        return traced(roots, axes)
    with schedule.lock:
        _materialise_reused(roots)
    return cast(FusedInput, _PendingInput(arrays, roots, axes))


def _materialise_arrays(arguments: tuple[Any, ...]) -> bool:
    """Materialise the pending arrays among some arguments, and return whether any is a `_PendingInput`."""
    found = False
    for argument in arguments:
        kind = type(argument)
        if kind is _PendingInput:
            found = True
        elif kind is CLArray:
            if argument._node.view is None:
                schedule.view_of(argument._node)
        elif kind is not FusedInput and isinstance(argument, tuple) and _materialise_arrays(argument):
            found = True
    return found


def _resolved(argument: Any) -> Any:
    kind = type(argument)
    if kind is _PendingInput:
        return traced(argument.roots, argument.groups)
    if kind is not FusedInput and isinstance(argument, tuple):
        return tuple.__new__(kind, map(_resolved, argument))
    return argument


def kernel(function: Callable[..., None] | None = None, /, **options: Any) -> Callable[..., Any]:
    """Decorate a kernel of this library. It is made at its first launch, so importing needs no compiler."""
    if function is None:
        return lambda function: kernel(function, **options)
    built: Any = None

    def launch(*arguments: Any, **sizes: Any) -> Any:
        nonlocal built
        if built is None:
            built = build_kernel(function, **options)
        # Arrays are materialised first, because the graph's lock must be taken before the compiler's.
        if not _materialise_arrays(arguments):
            return launch_resolved(arguments, **sizes)
        with schedule.lock:  # No write may come between reading the graph and enqueuing the kernel.
            return launch_resolved(tuple(map(_resolved, arguments)), **sizes)

    def launch_resolved(
        arguments: tuple[Any, ...], global_size: Any, local_size: Any = None, **others: Any
    ) -> Any:
        # A loop that passes different kinds of arguments in turn would otherwise search the variants.
        if not others and len(arguments) == function.__code__.co_argcount:
            kinds: list[Any] = [each.read if type(each) is FusedInput else type(each) for each in arguments]
            return site_for(built, local_size, *kinds)(global_size, local_size, None, arguments)
        return built(*arguments, global_size=global_size, local_size=local_size, **others)

    return launch


def view_kernel(**options: Any) -> Callable[[Callable[..., None]], Callable[[], Any]]:
    """Decorate a kernel that takes views rather than arrays, and so launches sooner. `name()` gives it."""
    return lambda function: functools.cache(lambda: build_kernel(function, **options))


@functools.lru_cache(1024)
def site_for(built: Any, *key: object) -> Any:
    """A launcher that first tries the variant that it last used. A loop's calls differ in their keys."""
    return compiler.resizable_site(built)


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
    """In a kernel: `divmod` of non-negative numbers, without the sign correction and the zero check."""
    quotient = int(np.uint64(position) // np.uint64(extent))
    return quotient, position - quotient * extent
