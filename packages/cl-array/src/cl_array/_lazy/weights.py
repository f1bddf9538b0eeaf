"""How much of an expression one kernel takes.

A cheap step weighs 1, as do 4 bytes of kernel parameters. Hold the graph's lock for all of this.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from cl_array._base import tuning
from cl_array._base.order import strides_descend
from cl_array._lazy.forms import parameter_words
from cl_array._lazy.graph import POSITION_WEIGHT, Node, form_for
from cl_array._lazy.indexings import Placement, Window
from cl_core.extend import View

SURELY_FIT = 64
"""`fits` holds for one result if the number of operands, times 2 more than the rank, is no larger."""

_OWN_PARAMETERS = 12
_MOST_BITS = 1 << 13


def _own_weight(node: Node) -> int:
    if node.view is not None:
        return node.weight
    if type(node.indexing) is Window:  # Each window computes its operand anew.
        return node.form.weight + node.operands[0].weight  # type: ignore[no-any-return]
    return node.form.weight + (POSITION_WEIGHT * len(node.shape) if type(node.indexing) is Placement else 0)


def weigh(nodes: Iterable[Node]) -> int:
    """The total weight of some distinct nodes."""
    return sum(map(_own_weight, nodes))


def fits(operands: Sequence[Any], results: int, like: Node) -> bool:
    """Whether a kernel has room for some traced operands, and for results with the shape of a node."""
    each = 4 + 2 * len(like.shape)
    room = parameter_words(like.device) - _OWN_PARAMETERS - (results + 1) * each
    if len(operands) * each <= room:
        return True
    for operand in operands:
        if type(operand) is View:
            room -= 4 + 2 * len(operand.shape)
        else:
            room -= 4 if isinstance(operand, complex | tuple) else 2
    return room >= 0


class _Census:
    """Gives each node as many bits as it weighs, so that a union counts the parts of a formula only once.

    Walking the whole formula for each of its steps would take quadratic time.
    """

    def __init__(self) -> None:
        self.bits: dict[weakref.ref[Node], int] = {}
        self.used = 0

    def of(self, node: Node) -> int:
        """The bits of a node and of all that it depends on."""
        if (bits := self.bits.get(reference := weakref.ref(node))) is None:
            bits, weight = 0, _own_weight(node)
            for operand in node.operands:
                if type(operand) is Node:
                    bits |= self.of(operand)
            bits |= (1 << weight) - 1 << self.used
            self.used += weight
            self.bits[reference] = bits
        return bits


_census = _Census()


def is_light(node: Node) -> bool:
    """Whether a node's weight is too great only because it counts parts twice. If so, this corrects it."""
    global _census
    if node.form.depth > tuning.FORMULA_DEPTH:
        return False
    if _census.used > _MOST_BITS:
        _census = _Census()
    if (weight := _census.of(node).bit_count()) > node.form.heaviest:
        return False
    node.weight = weight
    return True


def refresh(nodes: Iterable[Node]) -> None:
    """Forget what has been materialised below some nodes since they were made. Give operands first."""
    global _census
    _census = _Census()
    for node in nodes:
        if node.operation is not None:
            order = () if node.indexing is None else (strides_descend(node.shape, node.strides),)
            node.form = form_for(node.operation, node.operands, node.device, *order)
