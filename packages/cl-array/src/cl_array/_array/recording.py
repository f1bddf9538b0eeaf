"""The usual ways in which a ufunc or an operator gives a pending array, written out for speed."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any
from weakref import ref

import numpy as np

from cl_array._array import upcalls
from cl_array._array.usages import UNSEEN
from cl_array._base import tuning
from cl_array._base.errstate import DEFAULT, is_acting, settings
from cl_array._base.exact import NUMBERS
from cl_array._base.layout import Ints, broadcast
from cl_array._lazy.forms import Form, known
from cl_array._lazy.graph import NEEDS_NO_WATCH, PRUNE_EVERY, Node
from cl_array._lazy.schedule import lock, postpone, unfinished

CONSTANT_EXPONENTS = frozenset({2, 3, 4, -1, -2, 0.5, -0.5, 1.5})
"""Powers that are a few multiplications or a root, and so are worth a kernel of their own."""

_Function = Callable[..., Any]

_ROOM, _TOO_HEAVY = PRUNE_EVERY - 1, 1 << 20

_new = object.__new__


def _recorded(kind: Any, form: Form, shape: Ints, size: int, operands: Any, first: Node, second: Any) -> Any:
    """`pending_array` of a new `Node`, whose operands are `first`, any `second` node, and numbers."""
    node = _new(Node)
    array = _new(kind)
    node.shape = shape
    node.size = size
    node.form = form
    node.operands = operands
    node.operation = form.operation
    node.dtype = form.dtype
    node.device = array._device = form.device
    node.view = node.root = node.drop_notice = node.indexing = node.tally = array._base = array._host = None
    node.recompute_cost = 0
    node.consumers = []
    node.watch = NEEDS_NO_WATCH
    node.owner = ref(array)
    array._made = node
    array._usage = UNSEEN
    array._is_scalar = not shape
    with lock:
        # This is `postpone`, where nothing needs a new watch, pruning or splitting.
        if len(unfinished) % PRUNE_EVERY and not first.watch.spent and len(first.consumers) < _ROOM:
            if second is None:
                node.weight = form.weight + first.weight
            elif second.watch.spent or len(second.consumers) >= _ROOM:
                node.weight = _TOO_HEAVY
            else:
                node.weight = form.weight + first.weight + second.weight
            if node.weight <= form.heaviest:
                first.consumers.append(reference := ref(node))
                if second is not None:
                    second.consumers.append(reference)
                unfinished.append(reference)
                return array
        node.weight = 0
        postpone(node)
    return array


def binary(ufunc: np.ufunc, small: _Function, otherwise: _Function, is_reflected: bool = False) -> _Function:
    """A function of an array and another operand. Unusual ones go to `otherwise`.

    If the result is small, `small` gets the operands and its size, and may give the result or None.
    """
    takes_constants = ufunc is np.power and not is_reflected

    def record(self: Any, other: Any) -> Any:
        if (node := self._made) is None or (settings() is not DEFAULT and is_acting()):
            return otherwise(self, other)
        shape = node.shape
        size = node.size
        if (kind := type(self)) is not (key := type(other)):
            if key not in NUMBERS:
                return otherwise(self, other)
            second, number = None, other
        elif (second := other._made) is not None:
            key = second.form
            if second.shape != shape and second.shape:
                if (shape := broadcast(shape, second.shape)) is None:
                    return otherwise(self, other)
                size = prod(shape)
        elif (key := type(number := other._host)) not in NUMBERS or other._device is not self._device:
            return otherwise(self, other)
        is_small = size <= tuning.DIRECT_UP_TO and tuning.is_small(size, node.device)
        if (is_small or not shape) and (result := small(self, other, size)) is not None:
            return result

        if takes_constants and (key is int or key is float) and other in CONSTANT_EXPONENTS:
            form = known.get((ufunc, node.form, other)) or upcalls.application.power_form(node.form, other)
            return _recorded(kind, form, shape, size, (node,), node, None) if form else otherwise(self, other)
        entry = (ufunc, key, node.form) if is_reflected else (ufunc, node.form, key)
        if (
            form := known.get(entry) or upcalls.application.result_form(entry)
        ) is None or size > form.largest:
            return otherwise(self, other)
        try:
            given = second or form.number(number)
        except OverflowError:
            return otherwise(self, other)
        return _recorded(
            kind, form, shape, size, (given, node) if is_reflected else (node, given), node, second
        )

    return record


def unary(ufunc: np.ufunc, small: _Function, otherwise: _Function) -> _Function:
    """`binary` for one operand, which is all that `small` gets."""

    def record(self: Any) -> Any:
        node = self._made
        if node is None or (settings() is not DEFAULT and is_acting()):
            return otherwise(self)
        is_small = node.size <= tuning.DIRECT_UP_TO and tuning.is_small(node.size, node.device)
        if (is_small or not node.shape) and (result := small(self)) is not None:
            return result
        form = known.get(entry := (ufunc, node.form)) or upcalls.application.result_form(entry)
        if form is None or node.size > form.largest:
            return otherwise(self)
        return _recorded(type(self), form, node.shape, node.size, (node,), node, None)

    return record
