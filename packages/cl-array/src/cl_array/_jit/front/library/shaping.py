"""NumPy's functions that rearrange elements: views, reshaping, rolling and joining."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from cl_array._jit.front import arrays, indexing, numbers
from cl_array._jit.front.library import creation, iteration
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Unsupported, Value
from cl_array._jit.ir.arrays import AXES, View
from cl_array._jit.ir.expressions import (
    ONE,
    ZERO,
    Const,
    Expr,
    both,
    call,
    compare,
    const,
    polynomial,
    product,
    quotient,
    select,
    terms,
    total,
    wrap,
)
from cl_array._jit.ir.kinds import INT, Kind

_MINUS_ONE = const(-1)
_ALL = slice(None)


def axis_of(t: Tracer, axis: Value, ndim: int) -> int:
    """The axis that an argument names."""
    return int(numbers.on_host(normalize_axis_index, t.constant(axis, "an axis"), ndim))


def axes_of(t: Tracer, axis: Value, ndim: int) -> tuple[int, ...]:
    """The axes that an argument names, or all for None."""
    if axis is None:
        return tuple(range(ndim))
    return tuple(numbers.on_host(normalize_axis_tuple, t.constant(axis, "an axis"), ndim))


def transpose(t: Tracer, a: Value, axes: Value = None) -> View:
    """`np.transpose`."""
    view = arrays.as_array(t, a)
    order = range(view.ndim)[::-1] if axes is None else axes_of(t, arrays.sequence(t, axes), view.ndim)
    if len(order) != view.ndim:
        raise Unsupported("it raises ValueError: the axes do not match the array")
    return view.transposed(order)


def _swapaxes(t: Tracer, a: Value, axis1: Value, axis2: Value) -> View:
    view = arrays.as_array(t, a)
    order, first, second = list(range(view.ndim)), axis_of(t, axis1, view.ndim), axis_of(t, axis2, view.ndim)
    order[first], order[second] = second, first
    return view.transposed(order)


def _moveaxis(t: Tracer, a: Value, source: Value, destination: Value) -> View:
    view = arrays.as_array(t, a)
    model = np.empty(range(view.ndim))  # Each extent is the number of its axis.
    return view.transposed(
        numbers.on_host(np.moveaxis, model, *t.constant((source, destination), "an axis")).shape
    )


def _flip(t: Tracer, m: Value, axis: Value = None) -> View:
    view = arrays.as_array(t, m)
    axes = axes_of(t, axis, view.ndim)
    position = [
        extent - 1 - AXES[k] if k in axes and extent is not ONE else AXES[k]
        for k, extent in enumerate(view.shape)
    ]
    return view.remapped(view.shape, position)


def _expand_dims(t: Tracer, a: Value, axis: Value) -> Value:
    view = arrays.as_array(t, a)
    return indexing.read(t, view, (*[_ALL] * axis_of(t, axis, view.ndim + 1), None, ...))


def _squeeze(t: Tracer, a: Value, axis: Value = None) -> Value:
    view = arrays.as_array(t, a)
    axes = axes_of(t, axis, view.ndim)
    key: list[Value] = []
    for number, extent in enumerate(view.shape):
        is_dropped = number in axes and t.facts.equal(extent, ONE)
        if number in axes and not is_dropped and (axis is not None or not t.facts.holds(extent - 2)):
            raise Unsupported("it squeezes an axis that may not have one element", library=True)
        key.append(ZERO if is_dropped else _ALL)
    return indexing.read(t, view, (*key, ...))


def _cannot_reshape(size: int, *shape: int) -> None:
    raise ValueError(f"cannot reshape array of size {size} into shape {shape}")


def _exact_quotient(dividend: Expr, divisor: Expr) -> Expr:
    """Divide, cancelling the factors that a product of extents shares with another."""
    above, below = terms(dividend), terms(divisor)
    if len(above) == len(below) == 1:
        ((atoms, top),), ((others, bottom),) = above.items(), below.items()
        left = list(atoms)
        if top % bottom == 0 and all(atom in left and not left.remove(atom) for atom in others):  # type: ignore[func-returns-value]
            return polynomial({tuple(left): top // bottom})
    return quotient(dividend, divisor)


def reshape(t: Tracer, a: Value, shape: Value) -> View:
    """`np.reshape`, in C order."""
    view, items = arrays.as_array(t, a), arrays.sequence(t, shape)
    extents = [numbers.as_integer(t, each) for each in ([shape] if items is None else items)]
    known = [extent for extent in extents if extent is not _MINUS_ONE]
    if len(known) + 1 < len(extents) or len(extents) > len(AXES) or not t.facts.holds(*known):
        raise Unsupported("an extent of the new shape may be negative", library=True)
    if len(known) < len(extents):
        t.require([compare(operator.gt, product(known), 0)], _cannot_reshape, view.size, *extents)
        extents[extents.index(_MINUS_ONE)] = _exact_quotient(view.size, product(known))
    t.require([compare(operator.eq, product(extents), view.size)], _cannot_reshape, view.size, *extents)
    before, after = ([axis for axis, e in enumerate(each) if e is not ONE] for each in (view.shape, extents))
    flat = total(AXES[axis] * product(extents[axis + 1 :]) for axis in after)
    if len(before) <= 1:
        return view.remapped(extents, [flat if axis in before else ZERO for axis in range(view.ndim)])
    if [view.shape[axis] for axis in before] == [extents[axis] for axis in after]:
        moved = dict(zip(before, after, strict=True))
        return view.remapped(
            extents, [AXES[moved[axis]] if axis in moved else ZERO for axis in range(view.ndim)]
        )
    if view.start is None:  # Only the strides at run time could tell whether NumPy makes a view.
        view = arrays.stand_in(t, arrays.copy(t, view), view)
    assert view.start is not None
    return View(view.buffer, tuple(extents), (view.start + flat,), view.writable)


def ravel(t: Tracer, a: Value) -> View:
    """`np.ravel`."""
    view = arrays.as_array(t, a)
    return reshape(
        t, view if view.start is not None else arrays.stand_in(t, arrays.copy(t, view), view), _MINUS_ONE
    )


def flatten(t: Tracer, a: View) -> View:
    """`a.flatten()`."""
    return reshape(t, arrays.copy(t, a), _MINUS_ONE)


def _broadcast_to(t: Tracer, array: Value, shape: Value) -> View:
    view, extents = arrays.as_array(t, array), creation.shape_of(t, shape)
    if view.ndim > len(extents):
        raise Unsupported("it raises ValueError: the array has more axes than the shape")
    stretched = arrays.broadcast(t, [view], extents)[1][0]
    return View(view.buffer, extents, stretched.indices, False)


def diagonal(t: Tracer, a: Value, offset: Value = ZERO) -> View:
    """`np.diagonal` of a matrix."""
    view, shift = arrays.as_array(t, a), t.constant(offset, "the offset of a diagonal")
    if view.ndim != 2:
        raise Unsupported("it takes a diagonal of an array that is not 2-d", library=True)
    row, column = max(-shift, 0), max(shift, 0)
    count = t.facts.greatest(t.facts.least(view.shape[0] - row, view.shape[1] - column), ZERO)
    return View(view.buffer, (count,), view.place([AXES[0] + row, AXES[0] + column]), False)


def _diag(t: Tracer, v: Value, k: Value = ZERO) -> View:
    view = arrays.as_array(t, v)
    if view.ndim != 1:
        return diagonal(t, view, k)
    extent = view.shape[0] + abs(t.constant(k, "the offset of a diagonal"))
    made = arrays.define(t, (extent, extent), view.dtype, lambda position: ZERO)
    line = diagonal(t, made, k)
    arrays.assign(t, View(line.buffer, line.shape, line.indices), view)
    return made


def _fill_diagonal(t: Tracer, a: Value, val: Value) -> None:
    if not isinstance(a, View) or not isinstance(val, Expr):
        raise Unsupported("it fills a diagonal from an array", library=True)
    line = diagonal(t, a)
    arrays.assign(t, View(line.buffer, line.shape, line.indices, a.writable), val)


def _turn(t: Tracer, shift: Expr, extent: Expr) -> Expr:
    """A shift along an axis as one from zero to its extent."""
    if type(shift) is Const and t.facts.holds(extent - abs(shift.head)):
        return shift + extent if shift.head < 0 else shift
    return t.pin(call(operator.mod, INT, shift, call(max, INT, extent, ONE)))


def _roll(t: Tracer, a: Value, shift: Value, axis: Value = None) -> View:
    view = arrays.as_array(t, a)
    if axis is None and view.ndim != 1:
        return reshape(t, _roll(t, ravel(t, view), shift), view.shape)
    given = [arrays.sequence(t, each) or (each,) for each in (shift, ZERO if axis is None else axis)]
    count = max(map(len, given))
    if any(len(each) not in (1, count) for each in given):
        raise Unsupported("it raises ValueError: shifts and axes do not match")
    shifts = [ZERO] * view.ndim
    for amount, along in zip(*[each * (count // len(each)) for each in given], strict=True):
        number = axis_of(t, along, view.ndim)
        shifts[number] = numbers.operate(t, operator.add, shifts[number], numbers.as_integer(t, amount))
    shifts = [_turn(t, amount, extent) for amount, extent in zip(shifts, view.shape, strict=True)]

    def element(position: Sequence[Expr]) -> Expr:
        moved = zip(position, shifts, view.shape, strict=True)
        return view.at(
            [at if amount is ZERO else call(wrap, INT, at - amount, extent) for at, amount, extent in moved]
        )

    return arrays.define(t, view.shape, view.dtype, element, view.order)


def _mismatch() -> None:
    raise ValueError("all the input array dimensions except for the concatenation axis must match exactly")


def _concatenate(t: Tracer, parts: Value, /, axis: Value = ZERO) -> View:
    views = [arrays.as_array(t, each) for each in iteration.unpacked(t, parts)]
    if axis is None:
        views, axis = [ravel(t, view) for view in views], ZERO
    if not views or any(view.ndim != views[0].ndim for view in views):
        raise Unsupported("it raises ValueError: the arrays differ in their number of axes")
    shape, along = list(views[0].shape), axis_of(t, axis, views[0].ndim)
    others = [axis for axis in range(len(shape)) if axis != along]
    t.require([compare(operator.eq, view.shape[k], shape[k]) for view in views for k in others], _mismatch)
    shape[along] = total(view.shape[along] for view in views)
    dtype = t.limited(np.result_type(*[view.dtype for view in views]))
    made, start = arrays.allocate(t, shape, dtype), ZERO
    for view in views:
        extents = [view.shape[k] if k == along else shape[k] for k in range(len(shape))]
        part = made.remapped(extents, [AXES[k] + (start if k == along else 0) for k in range(len(shape))])
        arrays.emit_map(t, part, lambda position, view=view: numbers.as_type(view.at(position), dtype))  # type: ignore[misc]
        start += view.shape[along]
    return made


def _stack(t: Tracer, parts: Value, /, axis: Value = ZERO) -> View:
    return _concatenate(t, tuple(_expand_dims(t, each, axis) for each in iteration.unpacked(t, parts)), axis)


def _at_least(t: Tracer, a: Value, ndim: int) -> View:
    view = arrays.as_array(t, a)
    found: View = indexing.read(t, view, (*[None] * (ndim - view.ndim), ...)) if view.ndim < ndim else view
    return found


def _hstack(t: Tracer, tup: Value) -> View:
    views = tuple(_at_least(t, each, 1) for each in iteration.unpacked(t, tup))
    return _concatenate(t, views, ONE if views and views[0].ndim > 1 else ZERO)


def _column_stack(t: Tracer, tup: Value) -> View:
    views = [arrays.as_array(t, each) for each in iteration.unpacked(t, tup)]
    return _concatenate(t, tuple(v if v.ndim > 1 else transpose(t, _at_least(t, v, 2)) for v in views), ONE)


def _diff(t: Tracer, a: Value, n: Value = ONE, axis: Value = _MINUS_ONE) -> Value:
    view = arrays.as_array(t, a)
    leading = [_ALL] * axis_of(t, axis, view.ndim)
    if not 0 <= (count := t.constant(n, "the order of a difference")) <= 8:
        raise Unsupported("it takes a difference of a high order", library=True)
    for _ in range(count):
        ends = [
            indexing.read(t, view, (*leading, part)) for part in (slice(ONE, None), slice(None, _MINUS_ONE))
        ]
        view = arrays.ufunc_of(t, np.not_equal if view.dtype.kind == "b" else np.subtract, ends)
    return view


def _repeat(t: Tracer, a: Value, repeats: Value, axis: Value = None) -> View:
    view = arrays.as_array(t, a) if axis is not None else ravel(t, a)
    if not isinstance(repeats, Expr):
        raise Unsupported("it repeats each element a different number of times", library=True)
    along, (count,) = axis_of(t, ZERO if axis is None else axis, view.ndim), creation.shape_of(t, repeats)
    shape = [extent * count if k == along else extent for k, extent in enumerate(view.shape)]
    is_costly = t.device.type == "cpu" and type(count) is not Const  # There a copy beats a division.
    if is_costly and view.shape[along] is not ONE:
        wide = [*view.shape[: along + 1], count, *view.shape[along + 1 :]]
        axes = [each for k, each in enumerate(AXES[: len(wide)]) if k != along + 1]
        return reshape(t, arrays.copy(t, view.remapped(wide, axes)), tuple(shape))

    def element(position: Sequence[Expr]) -> Expr:
        index = ZERO if view.shape[along] is ONE else quotient(position[along], count)
        return view.at([index if k == along else at for k, at in enumerate(position)])

    return arrays.define(t, shape, view.dtype, element)


def _tile(t: Tracer, A: Value, reps: Value) -> View:
    counts = creation.shape_of(t, reps)
    view = _at_least(t, A, len(counts))
    triples = list(zip((ONE,) * (view.ndim - len(counts)) + counts, view.shape, strict=True))

    def element(position: Sequence[Expr]) -> Expr:
        pairs = zip(position, triples, strict=True)
        return view.at(
            [at if n is ONE else ZERO if e is ONE else call(operator.mod, INT, at, e) for at, (n, e) in pairs]
        )

    return arrays.define(t, [count * extent for count, extent in triples], view.dtype, element)


def _take(t: Tracer, a: Value, indices: Value, axis: Value = None) -> Value:
    view = arrays.as_array(t, a) if axis is not None else ravel(t, a)
    if arrays.kind_of_operand(key := arrays.operand(t, indices)).family != "i":
        raise Unsupported("it takes with indices that are not integers", library=True)
    along = axis_of(t, ZERO if axis is None else axis, view.ndim)
    if not t.facts.holds(*[extent - 1 for extent in view.shape[:along]]):  # Then NumPy checks no index.
        raise Unsupported("it takes from an array that may have no rows", library=True)
    found = indexing.read(t, view, (*[_ALL] * along, key))
    return arrays.copy(t, found) if isinstance(found, View) and isinstance(key, Expr) else found


def _pad(
    t: Tracer, array: Value, pad_width: Value, mode: Value = "constant", *, constant_values: Value = ZERO
) -> View:
    view = arrays.as_array(t, array)
    widths = numbers.on_host(
        np.broadcast_to, t.constant(pad_width, "a width of padding"), (view.ndim, 2)
    ).tolist()
    if (
        mode not in ("constant", "edge", "wrap")
        or np.min(widths) < 0
        or not t.facts.holds(*[e - 1 for e in view.shape])
    ):
        raise Unsupported(f"it pads in the mode {mode!r}", library=True)
    given = numbers.number(constant_values)  # NumPy makes it one of its own scalars first.
    fill = t.pin(numbers.stored(t, numbers.as_type(given, t.limited(given.kind.dtype)), view.dtype))

    def element(position: Sequence[Expr]) -> Expr:
        inner = [at - before for at, (before, _) in zip(position, widths, strict=True)]
        if mode == "wrap":
            return view.at([call(operator.mod, INT, at, e) for at, e in zip(inner, view.shape, strict=True)])
        clipped = [
            call(min, INT, call(max, INT, at, ZERO), e - 1) for at, e in zip(inner, view.shape, strict=True)
        ]
        inside = both(*[compare(operator.eq, *pair) for pair in zip(inner, clipped, strict=True)])
        return (
            view.at(clipped)
            if mode == "edge"
            else call(select, Kind(view.dtype), inside, view.at(clipped), fill)
        )

    return arrays.define(
        t, [e + sum(pair) for e, pair in zip(view.shape, widths, strict=True)], view.dtype, element
    )


def _append(t: Tracer, arr: Value, values: Value, axis: Value = None) -> View:
    return _concatenate(t, (arr, values), axis)


def _windows(t: Tracer, x: Value, window_shape: Value) -> View:
    view, window = arrays.as_array(t, x), creation.shape_of(t, window_shape)
    counts = [extent - width + 1 for extent, width in zip(view.shape, window, strict=False)]
    if not 0 < len(window) == view.ndim <= len(AXES) // 2 or not t.facts.holds(
        *[each - 1 for each in counts]
    ):
        raise Unsupported("these windows are left to NumPy", library=True)
    shape = (*counts, *window)
    moving = [ZERO if extent is ONE else axis for extent, axis in zip(shape, AXES, strict=False)]
    position = [moving[axis] + moving[view.ndim + axis] for axis in range(view.ndim)]
    return View(view.buffer, shape, view.place(position), False)


def _open_mesh(t: Tracer, *args: Value) -> tuple[View, ...]:
    lines = [arrays.as_array(t, each) for each in args]
    if any(line.ndim != 1 or line.dtype.kind not in "iu" for line in lines):
        raise Unsupported("this use of ix_ is left to NumPy", library=True)
    keys = [tuple(_ALL if axis == own else None for axis in range(len(lines))) for own in range(len(lines))]
    return tuple(indexing.read(t, line, key) for line, key in zip(lines, keys, strict=True))


MEANINGS: dict[Any, Any] = {
    np.shape: lambda t, a: arrays.as_array(t, a).shape,
    np.ndim: lambda t, a: const(arrays.as_array(t, a).ndim),
    np.size: lambda t, a: arrays.as_array(t, a).size,
    np.transpose: transpose,
    np.swapaxes: _swapaxes,
    np.moveaxis: _moveaxis,
    np.flip: _flip,
    np.flipud: lambda t, m: _flip(t, m, ZERO),
    np.fliplr: lambda t, m: _flip(t, m, ONE),
    np.expand_dims: _expand_dims,
    np.squeeze: _squeeze,
    np.reshape: reshape,
    np.ravel: ravel,
    np.broadcast_to: _broadcast_to,
    np.atleast_1d: lambda t, a, /: _at_least(t, a, 1),
    np.atleast_2d: lambda t, a, /: _at_least(t, a, 2),
    np.diagonal: diagonal,
    np.diag: _diag,
    np.fill_diagonal: _fill_diagonal,
    np.roll: _roll,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.hstack: _hstack,
    np.vstack: lambda t, tup: _concatenate(
        t, tuple(_at_least(t, each, 2) for each in iteration.unpacked(t, tup))
    ),
    np.column_stack: _column_stack,
    np.diff: _diff,
    np.repeat: _repeat,
    np.tile: _tile,
    np.take: _take,
    np.pad: _pad,
    np.append: _append,
    np.ix_: _open_mesh,
    np.diag_indices: lambda t, n: (t.call(np.arange, numbers.as_integer(t, n)),) * 2,
    np.lib.stride_tricks.sliding_window_view: _windows,
}
