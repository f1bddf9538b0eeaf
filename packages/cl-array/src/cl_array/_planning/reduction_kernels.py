"""The kernels of a reduction in which neighbouring work-items read neighbouring elements."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from cl_array._base.language import build_kernel, clc
from cl_array._planning.expression import FusedExpression, reader
from cl_array._planning.reducers import Reducer

_FAN_IN = 16


class ReductionStage(NamedTuple):
    """The cache key of a pass's kernel. Passes hand states on, and only the last writes results."""

    expression: FusedExpression
    reducer: Reducer
    is_first: bool
    is_last: bool
    batch: int
    """How many elements a work-item reads before it merges any; 0 to generate only the simple loop."""

    @property
    def absorb(self) -> Callable[..., Any]:
        """The function that merges a work-item's state with that of the next element that it reads."""
        return (self.is_first and self.reducer.follow) or self.reducer.merge


def ends(stage: ReductionStage) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Two device functions: one reads the state at an index, and one writes a state or a result."""
    read, lift, finish = reader(stage.expression), stage.reducer.lift, stage.reducer.finish
    is_first, is_last = stage.is_first, stage.is_last

    def take(arguments: Any, index: Any, position: int) -> Any:
        values = read(arguments, index)
        return lift(values[0], position) if is_first else values

    def put(outputs: Any, index: int, state: Any, extras: Any) -> None:
        if is_last:
            outputs[0][index] = finish(state, *extras)
        else:
            for part in clc.unroll(range(len(state))):
                outputs[part][index] = state[part]

    return take, put


@functools.lru_cache(2048)
def column_kernel(stage: ReductionStage) -> Any:
    """Each work-item walks down one chunk of one column, and its neighbours down the next columns.

    The launch and the output are (chunk, slab, column), with chunks `pitch` apart in the output. The
    expression's indices are (slab, row, column).
    """
    take, put = ends(stage)
    start, absorb, is_ordered, batch = stage.reducer.start, stage.absorb, stage.reducer.ordered, stage.batch
    offsets = tuple(range(batch))

    def reduction(length: int, chunk: int, pitch: int, outputs: Any, extras: Any, *arguments: Any) -> None:
        number, slab, column = clc.global_id(0), clc.global_id(1), clc.global_id(2)
        first = number * chunk
        stop = min(first + chunk, length)
        state = start
        if batch > 1:
            rounds = (stop - first) // batch
            for step in range(rounds):
                row = first + step * batch
                for new in (*[take(arguments, (slab, row + k, column), row + k) for k in offsets],):
                    state = absorb(state, new)
            first += rounds * batch
        for row in range(first, stop):
            new = take(arguments, (slab, row, column), row)
            if not is_ordered:
                state = absorb(state, new)
            elif row > first:
                state = absorb(state, new, *extras)
            else:
                state = new
        put(outputs, number * pitch + slab * clc.global_size(2) + column, state, extras)

    return build_kernel(reduction)


@functools.lru_cache(2048)
def line_kernel(stage: ReductionStage, lines: int, lanes: int, width: int) -> Any:
    """`lanes` work-items share one chunk of a line, and merge in local memory. A group has `lines` lines.

    A line may interleave `width` columns, each reduced separately. The launch is (chunk, line, lane), the
    output (line, chunk, column), and the expression's indices are (line, position).
    """
    take, put = ends(stage)
    start, merge, absorb, batch = stage.reducer.start, stage.reducer.merge, stage.absorb, stage.batch
    offsets = tuple(range(0, batch * lanes, lanes))
    parts = tuple(range(len(start)))
    counts = [lanes]
    while counts[-1] > width:
        each = counts[-1] // width
        counts.append(width * (1 if each <= _FAN_IN else max(each // _FAN_IN, 4)))
    meetings = tuple((after, before // after) for before, after in itertools.pairwise(counts))

    def reduction(length: int, chunk: int, count: int, outputs: Any, extras: Any, *arguments: Any) -> None:
        number, lane = clc.global_id(0), clc.local_id(2)
        line = min(clc.global_id(1), count - 1)
        first = number * chunk
        stop = min(first + chunk, length)
        state = start
        if batch:
            rounds = (stop - first) // (batch * lanes)
            for step in range(rounds):
                at = first + step * (batch * lanes) + lane
                for new in (*[take(arguments, (line, at + k), (at + k) // width) for k in offsets],):
                    state = absorb(state, new)
            first += rounds * (batch * lanes)
        # With the same loop bounds in every lane, a CPU can run the lanes as one vector.
        for step in range((stop - first + lanes - 1) // lanes):
            at = first + step * lanes + lane
            if at < stop:
                state = absorb(state, take(arguments, (line, at), at // width))

        tables = (clc.local_array(lines * lanes, start[0].dtype),)
        if len(start) > 1:
            tables = (*tables, clc.local_array(lines * lanes, start[1].dtype))  # type: ignore[assignment]
        own = clc.local_id(1) * lanes + lane
        for part in parts:
            tables[part][own] = state[part]
        for left, each in meetings:
            clc.barrier()
            if lane < left:
                for other in range(1, each):
                    state = merge(state, (*[tables[part][own + other * left] for part in parts],))
                if left > width:
                    for part in parts:
                        tables[part][own] = state[part]
        if lane < width and clc.global_id(1) < count:
            put(outputs, (line * clc.global_size(0) + number) * width + lane, state, extras)

    return build_kernel(reduction)
