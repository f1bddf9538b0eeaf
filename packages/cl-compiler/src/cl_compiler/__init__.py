"""Compile plain Python functions to kernels for any OpenCL device."""

from cl_compiler import random
from cl_compiler._collective.atomics import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_sub,
    atomic_xor,
)
from cl_compiler._collective.groups import group_reduce, group_scan
from cl_compiler._collective.lanes import sub_group_reduce, sub_group_scan
from cl_compiler._collective.sub_groups import (
    num_sub_groups,
    shuffle,
    shuffle_down,
    shuffle_up,
    shuffle_xor,
    sub_group_all,
    sub_group_any,
    sub_group_barrier,
    sub_group_id,
    sub_group_local_id,
    sub_group_size,
)
from cl_compiler._collective.tiles.layout import Tiling
from cl_compiler._collective.tiles.tile import Tile, zero_tile
from cl_compiler._collective.vectors import load_vector, store_vector
from cl_compiler._errors import CompileError, RaceError
from cl_compiler._intrinsics import (
    Const,
    barrier,
    global_id,
    global_size,
    group_id,
    has_feature,
    local_array,
    local_id,
    local_size,
    num_groups,
    unroll,
)
from cl_compiler._kernels.kernel import CompiledKernel, Kernel, kernel
from cl_compiler._language import overload
from cl_compiler._numbers.scalars.extras import clz, fma, mul_hi, popcount, rsqrt
from cl_compiler._settings import simulate

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "CompiledKernel",
    "Const",
    "Kernel",
    "RaceError",
    "Tile",
    "Tiling",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_sub",
    "atomic_xor",
    "barrier",
    "clz",
    "fma",
    "global_id",
    "global_size",
    "group_id",
    "group_reduce",
    "group_scan",
    "has_feature",
    "kernel",
    "load_vector",
    "local_array",
    "local_id",
    "local_size",
    "mul_hi",
    "num_groups",
    "num_sub_groups",
    "overload",
    "popcount",
    "random",
    "rsqrt",
    "shuffle",
    "shuffle_down",
    "shuffle_up",
    "shuffle_xor",
    "simulate",
    "store_vector",
    "sub_group_all",
    "sub_group_any",
    "sub_group_barrier",
    "sub_group_id",
    "sub_group_local_id",
    "sub_group_reduce",
    "sub_group_scan",
    "sub_group_size",
    "unroll",
    "zero_tile",
]
