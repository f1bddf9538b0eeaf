"""`pad`, which grows an array one axis at a time, as NumPy's does."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cl_array._array import direct
from cl_array._array.arguments import ArrayLike, as_axis
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_array
from cl_array._array.transfer import downloaded
from cl_array._array.views import moveaxis
from cl_array._base import tuning
from cl_array._base.layout import Shape
from cl_array._base.order import order_like
from cl_array._functions.analysis import quantiles
from cl_array._functions.construction import ranges
from cl_array._functions.construction.placing import by_order, can_place, placed
from cl_array._functions.elementwise import composites
from cl_array._functions.host import with_numpy, would_round_integers
from cl_array._functions.reductions import folds, means
from cl_array._planning import placements

_STATISTICS: dict[str, Any] = {
    "maximum": folds.max,
    "minimum": folds.min,
    "mean": means.mean,
    "median": quantiles.median,
}

_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    "reflect": "reflect_type",
    "symmetric": "reflect_type",
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(("edge", "wrap", "empty")),
}


def _pairs(values: Any, ndim: int) -> list[Any]:
    """A value for each end of each axis."""
    pairs: list[Any] = np.broadcast_to(downloaded(values), (ndim, 2)).tolist()
    return pairs


def _widths(pad_width: Any, ndim: int) -> list[Any]:
    if isinstance(pad_width, dict):
        given = {as_axis(axis, ndim): _pairs(width, 1)[0] for axis, width in pad_width.items()}
        pad_width = [given.get(axis, [0, 0]) for axis in range(ndim)]
    widths = _pairs(pad_width, ndim)
    for width in (width for pair in widths for width in pair):
        if type(width) is not int:
            raise TypeError("`pad_width` must be of integral type.")
        if width < 0:
            raise ValueError("index can't contain negative values")
    return widths


def _repeat(line: CLArray, done: int, mode: str, is_odd: bool) -> None:
    """Extend the first `done` rows periodically to the end. Each iteration doubles the filled part."""
    while done < len(line):
        if mode == "wrap":
            count = min(done, len(line) - done)
            line[done : done + count] = line[:count]
        else:
            skipped = int(mode == "reflect")
            count = min(done - skipped, len(line) - done)
            mirrored = line[done - skipped - count : done - skipped][::-1]
            line[done : done + count] = 2 * line[done - 1 : done] - mirrored if is_odd else mirrored
        done += count


def _extend(line: CLArray, length: int, mode: str, option: Any) -> None:
    """Fill the rows after the first `length`."""
    rest, edge = line[length:], line[length - 1 : length]
    if mode == "constant":
        rest[...] = np.asarray(option or 0).astype(line.dtype)
    elif mode == "edge" or (length == 1 and mode in ("reflect", "symmetric")):
        rest[...] = edge
    elif mode == "linear_ramp":
        rest[::-1] = ranges.linspace(option or 0, edge[0], len(rest), endpoint=False, dtype=line.dtype)
    elif mode in _STATISTICS:
        data = line[0 if option is None else max(length - round(option), 0) : length]
        value = _STATISTICS[mode](data, axis=0, keepdims=True)
        rest[...] = composites.round(value) if line.dtype.kind in "iu" else value
    elif mode != "empty":
        _repeat(line, length, mode, option == "odd")


def _numpy_pad(arrays: list[Any], widths: list[Any], mode: Any, constants: list[Any]) -> Any:
    return np.pad(arrays[0], widths, mode, **({"constant_values": constants[0]} if constants else {}))


def _copied(x: CLArray, shape: Shape, widths: list[Any], mode: str, settings: list[Any]) -> CLArray | None:
    """The result as one operation, if it has only one constant, or copies that lie within one period."""
    setting, constants = settings[0][0], []
    # `repr` tells the two zeros apart.
    if not x.size or x.dtype.names or any(repr(each) != repr(setting) for pair in settings for each in pair):
        return None
    if mode == "constant":
        cell = np.empty(1, x.dtype)
        cell[:] = np.asarray(0 if setting is None else setting)[()]  # It may raise, as in NumPy.
        constants.append(cell[0])
    elif (
        mode not in placements.EXTENSIONS
        or setting == "odd"
        or (
            mode != "edge"
            and any(max(pair) >= n for pair, n in zip(widths, x.shape, strict=True) if any(pair))
        )
    ):
        return None
    is_small = tuning.is_small(math.prod(shape), x.device)
    if is_small and (small := direct.rearrange(_numpy_pad, [x], widths, mode, constants)) is not None:
        return small
    if not can_place([x], shape, order := order_like(x, "A")):
        return None
    grown = by_order([any(pair) for pair in widths], order)
    operation = (
        placements.surrounded(grown, x.dtype) if constants else placements.extended(mode, grown, x.dtype)
    )
    return placed(operation, [x, *constants], shape, order, [-before for before, _ in widths])


def pad(array: ArrayLike, pad_width: Any, mode: str = "constant", **options: Any) -> CLArray:
    """An array with more elements before and after each axis. The modes and their options are NumPy's."""
    x = as_array(array)
    if mode not in _OPTIONS:
        raise ValueError(f"mode {mode!r} is not supported; the modes are {', '.join(_OPTIONS)}")
    if unknown := options.keys() - {_OPTIONS[mode]}:
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: {unknown}")
    widths = _widths(pad_width, x.ndim)
    if mode in ("mean", "median") and would_round_integers(x.device, x, among_floats=True):
        return with_numpy(np.pad, x.device, x, widths, mode, **options)
    settings = _pairs(next(iter(options.values()), None), x.ndim)
    inside = [slice(before, before + extent) for (before, _), extent in zip(widths, x.shape, strict=True)]
    shape = tuple(sum(pair) + extent for pair, extent in zip(widths, x.shape, strict=True))
    if shape and (result := _copied(x, shape, widths, mode, settings)) is not None:
        return result
    result = allocate(shape, x.dtype, x.device, order_like(x, "A"))
    result[(*inside, ...)] = x
    for axis, ((before, after), extent) in enumerate(zip(widths, x.shape, strict=True)):
        if not extent and before + after and mode not in ("constant", "empty"):
            raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'")
        rows = moveaxis(result[(*(slice(None),) * (axis + 1), *inside[axis + 1 :])], axis, 0)
        if before:
            _extend(rows[: before + extent][::-1], extent, mode, settings[axis][0])
        if after:
            _extend(rows[before:], extent, mode, settings[axis][1])
    return result
