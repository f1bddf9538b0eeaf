"""The kernels of a reduction for CPUs: one work-item to a core, with inner loops that run as vectors.

Each keeps a strip of states in private tables, and merges a run of neighbouring elements into them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_array._base.language import build_kernel, clc, compiler
from cl_array._base.tuning import STRIP
from cl_array._planning.reduction_kernels import ReductionStage, ends


def _table(start: tuple[Any, ...], size: int) -> tuple[Callable[..., Any], ...]:
    """The device functions that make the tables, and get and set one state."""
    parts = tuple(range(len(start)))

    def make() -> Any:
        first = np.empty(size, start[0].dtype)
        return (first, np.empty(size, start[1].dtype)) if len(start) > 1 else (first,)

    def get(tables: Any, place: int) -> Any:
        return (*[tables[part][place] for part in parts],)

    def keep(tables: Any, place: int, state: Any) -> None:
        for part in parts:
            tables[part][place] = state[part]

    return make, get, keep


def _independent(count: int) -> range:
    return compiler.independent(range(count))


def _around(stage: ReductionStage) -> Callable[[int], range]:
    """The range of the loops that set up and finish a strip. Only large work repays vectors there."""
    return _independent if stage.batch else range


@functools.lru_cache(2048)
def column_strip_kernel(stage: ReductionStage) -> Any:
    """Each work-item walks down one chunk of a strip of columns.

    The launch is (chunk, slab, strip), the output (chunk, slab, column), and the expression's indices are
    (slab, row, column).
    """
    take, put = ends(stage)
    start, absorb, batch = stage.reducer.start, stage.absorb, stage.batch
    make, get, keep = _table(start, STRIP)
    around = _around(stage)

    def reduction(
        length: int,
        chunk: int,
        pitch: int,
        columns: int,
        strip: int,
        outputs: Any,
        extras: Any,
        *arguments: Any,
    ) -> None:
        number, slab, left = clc.global_id(0), clc.global_id(1), clc.global_id(2) * strip
        first, width = number * chunk, min(strip, columns - left)
        stop = min(first + chunk, length)
        tables = make()
        for place in around(width):
            keep(tables, place, start)
        if batch > 1:
            rounds = (stop - first) // batch
            for step in range(rounds):
                for place in _independent(width):
                    state = get(tables, place)
                    for offset in clc.unroll(range(batch)):
                        row = first + step * batch + offset
                        state = absorb(state, take(arguments, (slab, row, left + place), row))
                    keep(tables, place, state)
            first += rounds * batch
        for row in range(first, stop):
            for place in _independent(width):
                state = get(tables, place)
                keep(tables, place, absorb(state, take(arguments, (slab, row, left + place), row)))
        for place in around(width):
            index = number * pitch + slab * columns + left + place
            put(outputs, index, get(tables, place), extras)

    return build_kernel(reduction)


@functools.lru_cache(2048)
def line_strip_kernel(stage: ReductionStage, width: int) -> Any:
    """Each work-item folds one chunk of each of some lines into `lanes` states, and those into `width`.

    A line may interleave `width` columns, each reduced separately. The launch is (chunk, lines), the
    output (line, chunk, column), and the expression's indices are (line, position). If the operands hold a
    line as runs with gaps between, they are (line, run, position in the run), and each element still goes to
    the lane that it would have without the gaps.
    """
    take, put = ends(stage)
    start, merge, absorb, batch = stage.reducer.start, stage.reducer.merge, stage.absorb, stage.batch
    make, get, keep = _table(start, STRIP)
    around = _around(stage)
    is_in_runs = len(stage.expression.ranks) == 3

    def absorb_blocks(
        tables: Any, arguments: Any, place: Any, shift: int, first: int, stop: int, lanes: int
    ) -> int:
        """Absorb whole batches, from a position whose lane is 0, and return the position after them."""
        while first + batch * lanes <= stop:
            for lane in _independent(lanes):
                state = get(tables, lane)
                for offset in clc.unroll(range(batch)):
                    at = first + offset * lanes + lane
                    state = absorb(state, take(arguments, (*place, at - shift), at // width))
                keep(tables, lane, state)
            first += batch * lanes
        return first

    def absorb_runs(
        tables: Any, arguments: Any, line: int, first: int, stop: int, lanes: int, run: int
    ) -> None:
        number, low = first // run, 0
        while first < stop:
            shift = number * run
            end = min(shift + run, stop)
            if batch > 1 and low == 0:
                first = absorb_blocks(tables, arguments, (line, number), shift, first, end, lanes)
            count = min(lanes - low, end - first)
            for step in _independent(count):
                new = take(arguments, (line, number, first - shift + step), first + step)
                keep(tables, low + step, absorb(get(tables, low + step), new))
            first += count
            low = 0 if low + count == lanes else low + count
            number += int(first == end)

    def absorb_line(tables: Any, arguments: Any, line: int, first: int, stop: int, lanes: int) -> None:
        if batch > 1:
            first = absorb_blocks(tables, arguments, (line,), 0, first, stop, lanes)
        while first < stop:
            for lane in _independent(min(lanes, stop - first)):
                at = first + lane
                keep(tables, lane, absorb(get(tables, lane), take(arguments, (line, at), at // width)))
            first += lanes

    def reduction(
        length: int,
        chunk: int,
        count: int,
        lines: int,
        lanes: int,
        run: int,
        outputs: Any,
        extras: Any,
        *arguments: Any,
    ) -> None:
        number, top = clc.global_id(0), clc.global_id(1) * lines
        stop = min(number * chunk + chunk, length)
        tables = make()
        for line in range(top, min(top + lines, count)):
            for lane in around(lanes):
                keep(tables, lane, start)
            if is_in_runs:
                absorb_runs(tables, arguments, line, number * chunk, stop, lanes, run)
            else:
                absorb_line(tables, arguments, line, number * chunk, stop, lanes)
            half = lanes >> 1
            while half >= width:
                for lane in around(half):
                    keep(tables, lane, merge(get(tables, lane), get(tables, lane + half)))
                half >>= 1
            for lane in range(width):
                put(outputs, (line * clc.global_size(0) + number) * width + lane, get(tables, lane), extras)

    return build_kernel(reduction)
