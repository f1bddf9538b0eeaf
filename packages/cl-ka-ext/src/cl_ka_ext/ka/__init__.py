"""The old kernel interface, which hides padding and takes an ndrange of any rank. See docs/ka.md.

May import `_common`.
"""

from builtins import print

from .._common.items import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_sub,
    atomic_xor,
    barrier,
    local_memory,
    unroll,
)
from .._common.parameters import Const, ReadOnly
from ._backend import Backend, backend, backends, get_backend
from ._device import (
    WorkItem,
    global_index,
    global_indices,
    group_index,
    group_indices,
    group_reduce,
    group_size,
    local_index,
    local_indices,
    ndrange,
    private_memory,
)
from ._kernel import Kernel, Launch, kernel

__all__ = [
    "Backend",
    "Const",
    "Kernel",
    "Launch",
    "ReadOnly",
    "WorkItem",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_sub",
    "atomic_xor",
    "backend",
    "backends",
    "barrier",
    "get_backend",
    "global_index",
    "global_indices",
    "group_index",
    "group_indices",
    "group_reduce",
    "group_size",
    "kernel",
    "local_index",
    "local_indices",
    "local_memory",
    "ndrange",
    "print",
    "private_memory",
    "unroll",
]
