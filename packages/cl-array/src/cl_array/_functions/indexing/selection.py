"""What an index with arrays in it selects, by NumPy's rules, and how a kernel finds those elements."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import cl_core as cl
from cl_array._array import arguments
from cl_array._array.arguments import common_device, invalid_index, out_of_bounds, too_many_indices
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray
from cl_array._array.views import broadcast_to
from cl_array._base.dtypes import INT64
from cl_array._base.language import clc
from cl_array._base.layout import Shape, StridedAxis, merged_axes, restrided
from cl_array._functions.indexing.bounds import Indices, checked, is_stray
from cl_array._functions.kernels import FusedInput, divided, elements, fused
from cl_array._functions.primitives.compaction import nonzero, pack
from cl_core.extend import View

_FEW_INDICES = 64  # The host sees that so few are distinct sooner than kernels deal with repeats.


class Addressing(NamedTuple):
    """The kernel argument that locates selected elements. Strides count elements of `memory`."""

    memory: Any
    origin: int
    before: tuple[StridedAxis, ...]
    indexed: tuple[StridedAxis, ...]
    after: tuple[StridedAxis, ...]
    indices: FusedInput


def _walk(axes: Any, position: Any) -> Any:
    offset = 0
    for extent, stride in axes[:0:-1]:
        position, digit = divided(position, extent)
        offset += digit * stride
    return offset + position * axes[0][1] if len(axes) else 0


def address(where: Addressing, outer: Any, pick: Any, inner: Any) -> Any:
    """In a kernel: the index into `where.memory`, given a flat position in each part of the selection."""
    offset = where.origin + _walk(where.before, outer) + _walk(where.after, inner)
    for (extent, stride), entry in zip(where.indexed, elements(where.indices, pick)):  # noqa: B905
        index = int(entry)
        # The indices were checked, but host memory that is shared may have changed since.
        offset += min(max(index + (extent if index < 0 else 0), 0), extent - 1) * stride
    return offset


def coordinates(where: Addressing) -> Any:
    """In a kernel launched over `Selection.grid`: the work-item's positions in the three parts."""
    first = 1 if len(where.before) else 0
    outer = clc.global_id(0) if len(where.before) else 0
    inner = clc.global_id(first + 1) if len(where.after) else 0
    return outer, clc.global_id(first), inner


def _spread(array: CLArray, shape: Shape) -> CLArray:
    """An array in a shape, and in memory: a kernel that writes may read it."""
    return array if array.__cl_view__().shape == shape else broadcast_to(array, shape)


@dataclass(frozen=True)
class Selection:
    """The elements that an index selects, in three parts: sliced axes, indexed axes, more sliced axes.

    A pick is one position in the shape that the index arrays broadcast to.
    """

    view: View
    before: Sequence[StridedAxis]
    indexed: Sequence[StridedAxis]
    after: Sequence[StridedAxis]
    indices: Sequence[CLArray]
    """One for each indexed axis, in range. They broadcast to `picks`."""
    picks: Shape
    distinct: bool
    """Whether it is known that no element is selected twice."""

    @property
    def shape(self) -> Shape:
        """The shape of the selected elements."""
        return (*(extent for extent, _ in self.before), *self.picks, *(extent for extent, _ in self.after))

    @property
    def extents(self) -> tuple[int, int, int]:
        """The sizes of the three parts."""
        outer, inner = (math.prod(extent for extent, _ in axes) for axes in (self.before, self.after))
        return outer, math.prod(self.picks), inner

    @property
    def grid(self) -> Shape:
        """The launch with a work-item for each element. Kept axes with only one element are left out."""
        return tuple(extent for part, extent in enumerate(self.extents) if part == 1 or extent > 1)

    @property
    def reach(self) -> View:
        """The elements that any indices could select. `view` may have only the first."""
        axes = [axis for axis in (*self.before, *self.indexed, *self.after) if axis[0] != 1]
        return restrided(
            self.view, tuple([extent for extent, _ in axes]), tuple([stride for _, stride in axes])
        )

    def source(self, values: CLArray) -> FusedInput:
        """Values that broadcast to the selection, with one index for each part."""
        shape = self.shape
        cuts = (0, len(self.before), len(self.before) + len(self.picks), len(shape))
        return fused(_spread(values, shape), *itertools.starmap(range, itertools.pairwise(cuts)))

    def addressing(self, dtype: np.dtype[Any]) -> Addressing:
        """The kernel argument for a selection that is not empty, with its elements seen as a dtype."""
        view = self.view
        parts = merged_axes(self.before), tuple(self.indexed), merged_axes(self.after)
        axes = [axis for part in parts for axis in part if axis[0] > 1]
        unit = math.gcd(dtype.itemsize, *(stride for _, stride in axes))
        low = sum((extent - 1) * stride for extent, stride in axes if stride < 0)
        span = sum((extent - 1) * abs(stride) for extent, stride in axes)
        memory = View(view.allocation, view.offset + low, (span // unit + 1,), (unit,), dtype, view.writable)
        before, indexed, after = (
            tuple((extent, stride // unit) for extent, stride in part) for part in parts
        )
        indices = fused([_spread(index, self.picks) for index in self.indices])
        return Addressing(memory, -low // unit, before, indexed, after, indices)


def slices_at(a: CLArray, indices: CLArray, axis: int, *, distinct: bool = False) -> Selection:
    """The slices along an axis at indices that are known to be in range."""
    view = a.__cl_view__()
    axes = list(zip(view.shape, view.strides, strict=True))
    return Selection(view, axes[:axis], [axes[axis]], axes[axis + 1 :], [indices], indices.shape, distinct)


def as_entry(entry: Any) -> Any:
    """One entry of an index as None, an ellipsis, a slice, an int, or an array of integers or booleans."""
    if entry is None or entry is ... or isinstance(entry, slice):
        return entry
    if not isinstance(entry, CLArray | np.ndarray):
        if hasattr(entry, "__index__") and not isinstance(entry, bool | np.bool_):
            return operator.index(entry)
        entry = np.asarray(entry)
        if not entry.size:
            entry = entry.astype(INT64)
    if entry.dtype.kind not in "biu":
        raise invalid_index(entry.dtype)
    return entry


def is_mask(entry: Any) -> bool:
    """Whether an entry of an index is a boolean array."""
    return isinstance(entry, CLArray | np.ndarray) and entry.dtype.kind == "b"


def _axes_taken(entry: Any) -> int:
    return 0 if entry is None or entry is ... else entry.ndim if is_mask(entry) else 1


def _check_mask(mask: Any, axis: int, extents: Shape) -> None:
    for place, (own, extent) in enumerate(zip(mask.shape, extents, strict=True), axis):
        if own != extent and own:
            raise IndexError(
                f"boolean index did not match indexed array along axis {place}; size of axis is {extent} "
                f"but size of corresponding boolean axis is {own}"
            )


def _mask_indices(
    mask: Any, axes: Sequence[StridedAxis], device: cl.Device
) -> list[tuple[CLArray, StridedAxis]]:
    """The integer indices that a mask stands for: one flat index, if the axes that it covers allow."""
    merged = merged_axes(axes) or ((1, 0),)
    if len(merged) == 1:
        flat = asarray(np.flatnonzero(mask), device=device) if isinstance(mask, np.ndarray) else pack(mask)
        return [(flat, merged[0])]
    return list(zip(nonzero(asarray(mask, device=device)), axes, strict=True))


def _broadcast_picks(indices: Sequence[Any]) -> Shape:
    shapes: list[Shape] = [index.shape for index in indices]
    if len(set(shapes)) == 1:
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {listed}"
        ) from None


def select(a: CLArray, entries: Sequence[Any]) -> Selection:
    """What some entries from `as_entry` select. At least one of them is an array."""
    device = common_device((a, *entries))
    spare = a.ndim - sum(map(_axes_taken, entries))
    ellipses = sum(entry is ... for entry in entries)
    if ellipses > 1 or spare < 0:
        raise too_many_indices(a.ndim, a.ndim - spare, ellipses)
    view = a.__cl_view__()
    axes = list(zip(view.shape, view.strides, strict=True))
    kept: list[StridedAxis] = []
    found: list[tuple[Any, StridedAxis]] = []
    unchecked: dict[int, int] = {}
    # For each entry that is an integer or an array: its place in the index, and the kept axes before it.
    places: list[tuple[int, int]] = []
    axis = shift = 0
    for place, entry in enumerate(entries if ellipses else (*entries, ...)):
        width = spare if entry is ... else _axes_taken(entry)
        covered = axes[axis : axis + width]
        if entry is None or entry is ...:
            kept += [(1, 0)] if entry is None else covered
        elif isinstance(entry, slice):
            rows, stride = range(covered[0][0])[entry], covered[0][1]
            kept.append((len(rows), stride * rows.step))
            shift += stride * rows.start if rows else 0
        else:
            places.append((place, len(kept)))
            if is_mask(entry):
                _check_mask(entry, axis, view.shape[axis : axis + width])
                found += _mask_indices(entry, covered, device)
            elif isinstance(entry, int):
                extent, stride = covered[0]
                if is_stray(entry, extent):
                    raise out_of_bounds(entry, axis, extent)
                shift += entry % extent * stride
            else:
                unchecked[len(found)] = axis
                found.append((entry, covered[0]))
        axis += width

    indices = [index for index, _ in found]
    picks = _broadcast_picks(indices)
    arguments.check_rank(len(kept) + len(picks))
    distinct = not unchecked or math.prod(picks) == 1
    if len(indices) == 1 and type(indices[0]) is np.ndarray and 1 < indices[0].size <= _FEW_INDICES:
        distinct = (
            len({index % max(found[0][1][0], 1) for index in indices[0].ravel().tolist()}) == indices[0].size
        )
    wanted = {
        number: Indices(indices[number], axis, view.shape[axis])
        for number, axis in unchecked.items()
        if math.prod(picks) or not indices[number].ndim
    }
    for number, index in zip(wanted, checked(list(wanted.values()), device), strict=True):
        indices[number] = index
    # As in NumPy, the indexed axes stay in place if the index arrays are adjacent, and else come first.
    cut = places[0][1] if places[-1][0] - places[0][0] == len(places) - 1 else 0
    moved = View(view.allocation, view.offset + shift, (), (), view.dtype, view.writable)
    return Selection(moved, kept[:cut], [axis for _, axis in found], kept[cut:], indices, picks, distinct)
