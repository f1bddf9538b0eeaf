"""The GPU's matrix product: a group computes a tile of the result from panels in local memory."""

from __future__ import annotations

from typing import Any, NamedTuple

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._base import tuning
from cl_array._base.groups import in_groups
from cl_array._base.language import clc
from cl_array._base.layout import pieces
from cl_array._functions.kernels import divided, kernel


class Tiling(NamedTuple):
    """How a group divides a tile among its work-items. Each pair is for rows, then columns."""

    items: tuple[int, int]
    """The group as a rectangle, of multiples of 4 and 8."""
    runs: tuple[int, int]
    """The runs that a work-item owns."""
    depth: int
    """How far along the summed axis a panel reaches. That axis must be at least as long."""
    run: int = 4
    """Neighbouring rows or columns that a work-item owns, and reads as one vector."""

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of a tile."""
        return self.items[0] * self.runs[0] * self.run, self.items[1] * self.runs[1] * self.run

    def groups(self, batches: int, rows: int, columns: int) -> int:
        """The groups that a product takes."""
        height, width = self.shape
        return batches * pieces(rows, height) * pieces(columns, width)

    def within(self, group: int, local_elements: int) -> Tiling:
        """This tiling, with as few work-items as a limit on the group or on local memory asks for."""
        tiling, (rows, columns) = self, self.items
        while rows > 4 and (
            rows * columns > group or 2 * self.depth * (sum(tiling.shape) + 2 * self.run) > local_elements
        ):
            rows, columns = (rows, columns // 2) if columns > rows else (rows // 2, columns)
            tiling = self._replace(items=(rows, columns))
        return tiling


SMALL_TILES = Tiling((16, 16), (1, 1), 8)

_SMALL_TILES_OF_8_BYTES = Tiling((16, 16), (2, 2), 8, 2)

_LARGE_TILES = Tiling((16, 16), (2, 2), 8)

# By item size. A work-item's sums take 128 registers, which NVIDIA's GPUs allow.
_NVIDIA_TILES = {4: Tiling((8, 16), (4, 2), 8), 8: Tiling((16, 16), (4, 4), 8, 2)}


def _spots(item: Any, lines: Any, tiling: Any, along_depth: Any) -> Any:
    """The depth, and the lines of a panel, that a work-item loads. Neighbours load neighbouring memory."""
    apart = tiling.items[0] * tiling.items[1] // tiling.depth
    if along_depth:
        first, depth = divided(item, tiling.depth)
    else:
        depth, first = divided(item, apart)
    return depth, (*[first + step * apart for step in range(lines // apart)],)


def _lines(matrix: Any, first: Any, spots: Any) -> Any:
    """The lines of a matrix that a work-item loads from. Lines past the edge repeat the last one."""
    return (*[matrix[min(first + line, len(matrix) - 1)] for line in spots[1]],)


def _fetch(lines: Any, spots: Any, start: Any) -> Any:
    return (*[line[start + spots[0]] for line in lines],)


def _fetch_first(lines: Any, spots: Any, count: Any) -> Any:
    return (*[value if spots[0] < count else value.dtype.type(0) for value in _fetch(lines, spots, 0)],)


def _stage(panel: Any, spots: Any, values: Any) -> None:
    for line, value in zip(spots[1], values):  # noqa: B905
        panel[spots[0], line] = value


def _owned(panel: Any, depth: Any, place: Any, tiling: Any, axis: Any) -> Any:
    values: Any = ()
    for number in clc.unroll(range(tiling.runs[axis])):
        start = (number * tiling.items[axis] + place) * tiling.run
        values = (*values, *clc.load_vector(panel, (depth, start), tiling.run))
    return values


def _accumulate(sums: Any, lefts: Any, rights: Any, depth: Any, y: Any, x: Any, tiling: Any) -> Any:
    column, row = _owned(lefts, depth, y, tiling, 0), _owned(rights, depth, x, tiling, 1)
    return (*[column[cell // len(row)] * row[cell % len(row)] + sums[cell] for cell in range(len(sums))],)


@kernel(fma=True)
def _multiply(left: Any, right: Any, out: Any, constants: clc.Const) -> None:
    """`out[b] = left[b] @ right[b].T`."""
    plan: Any = constants
    tiling, left_along_depth, right_along_depth = plan
    run, depth = tiling.run, tiling.depth
    own_rows, own_columns = tiling.runs[0] * run, tiling.runs[1] * run
    height, width = own_rows * tiling.items[0], own_columns * tiling.items[1]
    rows, columns, length = out.shape[1], out.shape[2], left.shape[2]
    rest, across = divided(clc.group_id(0), (columns + width - 1) // width)
    batch, down = divided(rest, (rows + height - 1) // height)
    item = clc.local_id(0)
    # A warp covers 4 by 8 work-items of the rectangle, which keeps its reads of a panel few.
    warp_y, warp_x = divided(item // 32, tiling.items[1] // 8)
    y, x = warp_y * 4 + item % 32 // 8, warp_x * 8 + item % 8

    # Two panels each, so that one is filled while the other is read. The padding avoids bank conflicts.
    lefts = clc.local_array((2, depth, height + run), out.dtype)
    rights = clc.local_array((2, depth, width + run), out.dtype)
    left_spots = _spots(item, height, tiling, left_along_depth)
    right_spots = _spots(item, width, tiling, right_along_depth)
    left_lines = _lines(left[batch], down * height, left_spots)
    right_lines = _lines(right[batch], across * width, right_spots)

    # The first panel is the partial one, so the loop needs no test.
    head = (length - 1) % depth + 1
    _stage(lefts[0], left_spots, _fetch_first(left_lines, left_spots, head))
    _stage(rights[0], right_spots, _fetch_first(right_lines, right_spots, head))
    clc.barrier()
    sums = (*[out.dtype.type(0) for _ in range(own_rows * own_columns)],)
    for step in range((length + depth - 1) // depth):
        start = min(head + step * depth, length - depth)
        next_left = _fetch(left_lines, left_spots, start)
        next_right = _fetch(right_lines, right_spots, start)
        side = step & 1
        if clc.has_feature("ptx"):
            for level in clc.unroll(range(depth)):
                sums = _accumulate(sums, lefts[side], rights[side], level, y, x, tiling)
        else:
            for level in range(depth):
                sums = _accumulate(sums, lefts[side], rights[side], level, y, x, tiling)
        _stage(lefts[1 - side], left_spots, next_left)
        _stage(rights[1 - side], right_spots, next_right)
        clc.barrier()

    for i in clc.unroll(range(own_rows)):
        row = down * height + (i // run * tiling.items[0] + y) * run + i % run
        if row < rows:
            line = out[batch, row]
            for j in clc.unroll(range(own_columns)):
                column = across * width + (j // run * tiling.items[1] + x) * run + j % run
                if column < columns:
                    line[column] = sums[i * own_columns + j]


def _along_depth(operand: CLArray) -> bool:
    """Whether an operand's memory runs along the summed axis."""
    return abs(operand.strides[2]) <= abs(operand.strides[1])


def _tiling_for(shape: tuple[int, ...], left: CLArray) -> Tiling:
    """Large tiles need fewer loads. Use them if they fit in registers and can still fill the device."""
    device, count = left.device, _LARGE_TILES.groups(*shape)
    small = _SMALL_TILES_OF_8_BYTES if left.itemsize == 8 else SMALL_TILES
    if min(shape[1:]) <= 64 or count < tuning.LARGE_TILES_FROM:
        return small
    if "ptx" in device.features and count * left.itemsize >= 8 * device.compute_units:
        return _NVIDIA_TILES.get(left.itemsize, small)
    return _LARGE_TILES if left.itemsize <= 4 else small


def tiled_product(left: CLArray, right: CLArray) -> CLArray:
    """The products of two stacks of matrices of one dtype."""
    right = right.mT
    shape = (*left.shape[:2], right.shape[1])
    result = allocate(shape, left.dtype, left.device)

    def multiply(largest: int) -> None:
        tiling = _tiling_for(shape, left).within(largest, left.device.local_memory_size // left.itemsize)
        group = tiling.items[0] * tiling.items[1]
        plan = tiling, _along_depth(left), _along_depth(right)
        _multiply(left, right, result, plan, global_size=tiling.groups(*shape) * group, local_size=group)

    in_groups(left.device, multiply)
    return result
