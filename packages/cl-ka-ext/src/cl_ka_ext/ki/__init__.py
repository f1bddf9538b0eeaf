"""The new kernel interface: plain functions, launched in whole work-groups. See docs/ki.md.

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
from ._backend import Backend, backend, backends, device, get_backend
from ._device import (
    WorkItem,
    global_id,
    global_size,
    group_id,
    local_id,
    local_size,
    num_groups,
    num_sub_groups,
    shuffle_down,
    sub_group_barrier,
    sub_group_id,
    sub_group_local_id,
    sub_group_size,
)
from ._geometry import Geometry, Program
from ._launching import Kernel

__all__ = [
    "Backend",
    "Const",
    "Geometry",
    "Kernel",
    "Program",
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
    "device",
    "get_backend",
    "global_id",
    "global_size",
    "group_id",
    "local_id",
    "local_memory",
    "local_size",
    "num_groups",
    "num_sub_groups",
    "print",
    "shuffle_down",
    "sub_group_barrier",
    "sub_group_id",
    "sub_group_local_id",
    "sub_group_size",
    "unroll",
]
