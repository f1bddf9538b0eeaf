"""Reductions and scans over the lanes of a sub-group, by Sklansky's network, which keeps their order."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_compiler._collective import folds
from cl_compiler._collective.folds import INCLUSIVE, TOTAL, Combine
from cl_compiler._collective.sub_groups import (
    exchange,
    from_lane,
    members,
    need_sub_groups,
    sub_group_all,
    sub_group_local_id,
    sub_group_size,
)
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import PyValue
from cl_core.extend import quirks

meanings = Meanings()


def sub_group_reduce(op: Callable[[Any, Any], Any], value: Any) -> Any:
    """Combine the values of the sub-group in lane order with an associative function. All get the result."""
    return functools.reduce(op, copy.deepcopy(exchange("sub_group_reduce", value)).values())


def sub_group_scan(op: Callable[[Any, Any], Any], value: Any, initial: Any = None) -> Any:
    """Combine the values of the lanes up to and including this one with an associative function.

    With `initial` the scan is exclusive: it starts from that, and ends just before this lane's value.
    """
    values, own = copy.deepcopy(exchange("sub_group_scan", value)), sub_group_local_id()
    earlier = [value for lane, value in values.items() if lane < own]
    return functools.reduce(op, [*earlier, value] if initial is None else [initial, *earlier])


@meanings.primitive
def may_branch(context: Context) -> bool:
    """Whether a shuffle may stand in a branch that only some sub-groups take, at no cost."""
    return not quirks(context.device).shuffles_are_barriers


def _before_block(lane: Any, span: Any) -> Any:
    """The lane just before this one's block of `span` lanes, or lane 0 in the first block."""
    return max(lane & -span, 1) - 1


def scan_live_lanes(combine: Combine, value: Any, count: Any) -> Any:
    """The inclusive scan of the first `count` lanes, where none has stopped."""
    lane, span = np.int32(sub_group_local_id()), np.int32(1)
    while span < sub_group_size():
        earlier = from_lane(value, _before_block(lane, span))
        if lane & span and lane < count:
            value = combine(earlier, value)
        span *= 2
    return value


def scan_lanes(live: bool, combine: Combine, value: Any) -> tuple[Any, Any, Any]:
    """The inclusive scan of the live lanes, in which only they run `combine`.

    It also gives the live lane before this one and the last of all, or -1 for none.
    """
    lane, last = np.int32(sub_group_local_id()), np.int32(members() - 1)
    if may_branch() and sub_group_all(live):
        value, previous = scan_live_lanes(combine, value, lane + 1), lane - 1
    else:
        # The last live lane up to this one, within its block of `span` lanes.
        latest, span = lane if live else np.int32(-1), np.int32(1)
        while span < sub_group_size():
            (source,) = from_lane((latest,), _before_block(lane, span))
            earlier = from_lane(value, max(source, 0))
            if lane & span and source >= 0:
                if live:
                    value = combine(earlier, value)
                latest = max(latest, source)
            span *= 2
        (previous,) = from_lane((latest,), max(lane - 1, 0))
        (last,) = from_lane((latest,), last)
    return value, previous if lane else -1, last


def _by_lanes(live: bool, combine: Combine, value: Any, mode: str) -> tuple[Any, bool]:
    value, previous, last = scan_lanes(live, combine, value)
    if mode != INCLUSIVE:
        value = from_lane(value, max(last if mode == TOTAL else previous, 0))
    return value, previous < 0


@meanings.lowers(sub_group_reduce)
def _lower_reduce(context: Context, op: PyValue, value: PyValue) -> PyValue:
    need_sub_groups(context)
    return folds.reduce(context, "sub_group_reduce", _by_lanes, op, value)


@meanings.lowers(sub_group_scan)
def _lower_scan(context: Context, op: PyValue, value: PyValue, initial: PyValue = None) -> PyValue:
    need_sub_groups(context)
    return folds.scan(context, "sub_group_scan", _by_lanes, op, value, initial)
