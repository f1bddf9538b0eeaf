"""Arrays for pending nodes."""

from __future__ import annotations

import weakref

from cl_array._array import upcalls
from cl_array._array.clarray import CLArray
from cl_array._array.usages import UNSEEN
from cl_array._base.errstate import is_acting
from cl_array._lazy.graph import Node
from cl_array._lazy.schedule import postpone
from cl_array._planning.expression import Operation

_new = object.__new__


def pending_array(node: Node) -> CLArray:
    """A new array for a pending node, which this adds to the graph."""
    array = _new(CLArray)
    array._made, array._usage, array._device = node, UNSEEN, node.device
    array._base = array._host = None
    array._is_scalar = not node.shape
    node.owner = weakref.ref(array)
    postpone(node)
    if is_acting():
        upcalls.float_errors.check_elements(node)
    return array


def derive(array: CLArray, operation: Operation) -> CLArray:
    """The pending result of an operation on one array."""
    node = array._operand
    return pending_array(Node(node.shape, node.size, node.device, operation, (node,)))
