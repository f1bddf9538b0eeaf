"""The loop along the summed axis: while one pair of panels is read, the other slots are being filled."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_compiler._collective.tiles import accesses, panels, products, tensor_cores
from cl_compiler._collective.tiles.layout import Layout
from cl_compiler._collective.tiles.products import Parts
from cl_compiler._intrinsics import barrier, has_feature, unroll


def _fetch(sources: Any, layout: Layout, slot: Any, start: int, length: int) -> Any:
    depth = np.int32(min(length - start, layout.depth))  # GPUs compare faster in 32 bits.
    return depth, [panels.fetch(source, layout, slot, start, depth) for source in sources]


def _stage(sources: Any, layout: Layout, slot: Any, depth: Any, fetched: Any) -> None:
    for at in unroll(range(len(sources))):
        panels.stage(sources[at], layout, slot, depth, fetched[at])
    if has_feature("tensor_cores"):
        tensor_cores.commit()


def _wait(unfinished: int) -> None:
    if has_feature("tensor_cores"):
        tensor_cores.wait(unfinished)
    barrier()


def _run(sums: Parts, layout: Layout, firsts: Any, seconds: Any, length: int, item: int) -> Parts:
    sources, ahead = (*firsts, *seconds), layout.stages - 1
    lefts = [products.own_view(source.panels, layout, item, True) for source in firsts]
    rights = [products.own_view(source.panels, layout, item, False) for source in seconds]
    for slot in range(ahead):
        _stage(sources, layout, slot, *_fetch(sources, layout, slot, slot * layout.depth, length))
    empty, full = np.int32(ahead), np.int32(0)
    for step in range((length + layout.depth - 1) // layout.depth):
        _wait(ahead - 1)
        depth, fetched = _fetch(sources, layout, empty, (step + ahead) * layout.depth, length)
        left, right = [accesses.entry(x, full) for x in lefts], [accesses.entry(x, full) for x in rights]
        sums = products.add_panels(sums, layout, left, right)
        _stage(sources, layout, empty, depth, fetched)
        empty, full = full, np.int32(0) if full == ahead else full + np.int32(1)
    _wait(0)
    return sums


def add_product(sums: Parts, layout: Layout, left: Any, right: Any, item: int) -> Parts:
    """The sums after the product of two operands, both as `[summed axis, line]` and neither empty."""
    firsts, seconds = (
        panels.sources(left, layout, layout.rows, item),
        panels.sources(right, layout, layout.columns, item),
    )
    if layout.halves and not (
        panels.has_vectors(firsts[0], layout) and panels.has_vectors(seconds[0], layout)
    ):
        firsts, seconds = (
            (firsts[0]._replace(in_background=False),),
            (seconds[0]._replace(in_background=False),),
        )
        return _run(sums, layout, firsts, seconds, len(left), item)
    return _run(sums, layout, firsts, seconds, len(left), item)
