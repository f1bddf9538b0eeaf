"""Run a function as a kernel and in CPython, once per work-item, and compare what each leaves in memory."""

import copy
import dataclasses

import numpy as np

import cl_compiler as clc
from cl_compiler._intrinsics import running_item


@dataclasses.dataclass
class Item:
    ids: tuple
    sizes: tuple

    def global_id(self, axis):
        return self.ids[axis or 0]

    def global_size(self, axis):
        return self.sizes[axis or 0]


def run_in_cpython(function, arguments, keywords, size):
    sizes = (size,) if isinstance(size, int) else size
    for ids in np.ndindex(*sizes):
        token = running_item.set(Item(ids, sizes))
        try:
            function(*arguments, **keywords)
        finally:
            running_item.reset(token)


def arrays_in(value):
    if isinstance(value, np.ndarray):
        if value.dtype.names is None:
            return [value]
        return arrays_in(tuple(value[name] for name in value.dtype.names))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = tuple(vars(value).values())
    return [array for item in value for array in arrays_in(item)] if isinstance(value, tuple) else []


def agree(function, *arguments, size=1, rtol=0.0, **keywords):
    """Assert that the kernel does to its arrays what CPython does to copies, and that this is something."""
    before, expected = copy.deepcopy(arguments), copy.deepcopy(arguments)
    run_in_cpython(function, expected, keywords, size)
    clc.kernel(function)(*arguments, global_size=size, **keywords)
    found, wanted = arrays_in(arguments), arrays_in(expected)
    assert any(old.tobytes() != new.tobytes() for old, new in zip(arrays_in(before), wanted, strict=True))
    for actual, desired in zip(found, wanted, strict=True):
        if rtol:
            np.testing.assert_allclose(actual, desired, rtol=rtol, atol=rtol)
        else:
            np.testing.assert_array_equal(actual, desired)


def f32(*values):
    return np.array(values, np.float32)


def i32(*values):
    return np.array(values, np.int32)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)
