"""A region's inputs: how each is reached from the function's variables, and what is assumed of it.

The lines that are collected here become the region's entry function. Only numbered names enter their text;
whatever the user wrote is passed as an object.
"""

from __future__ import annotations

import enum
import functools
import inspect
import sys
import sysconfig
import types
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._base.layout import is_dense, repeats_elements
from cl_array._jit.front.values import UNBOUND, Outside, Record, Unsupported, Value
from cl_array._jit.ir.arrays import AXES, View, whole
from cl_array._jit.ir.expressions import SMALL, WIDE, Buffer, Expr, Var, call, const, retag
from cl_array._jit.ir.kinds import INT, NUMBER_DTYPES, kind_of, single
from cl_core import extend

LONGEST_SEQUENCE = 64
_SHORT_ROW = 4
_OWN_ATTRIBUTES = frozenset({"__closure__", "__code__", "__defaults__", "__dict__", "__globals__"})
_LIBRARIES = frozenset({"numpy", "cl_array", "cl_compiler", "scipy", "numba"})
_STANDARD = sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), sys.base_exec_prefix


@functools.cache
def _is_settled_package(name: str) -> bool:
    """A user's own `wave.py` or `signal.py` is not the standard library's."""
    file = getattr(sys.modules.get(name), "__file__", None)
    return name in _LIBRARIES or (
        name in sys.stdlib_module_names and (not file or file.startswith(_STANDARD))
    )


def package_of(value: Any) -> str:
    """The top-level package that defines a module, function or class, or else an object's class."""
    if isinstance(value, types.ModuleType):
        name = value.__name__
    elif isinstance(value, types.FunctionType):
        name = value.__globals__.get("__name__", "")  # `functools.wraps` replaces `__module__`.
    else:
        name = (value if isinstance(value, type | types.BuiltinFunctionType) else type(value)).__module__
    return str(name).partition(".")[0]


def is_settled(value: Any) -> bool:
    """Whether an object is a library's module, function or class, and so is taken never to change."""
    if hasattr(type(value), "py_func") or isinstance(value, types.MethodType):
        return False
    if isinstance(value, types.BuiltinFunctionType) and not isinstance(
        value.__self__, types.ModuleType | None
    ):
        return isinstance(value.__self__, np.ufunc)
    package = package_of(value)
    if isinstance(value, types.ModuleType | types.FunctionType | types.BuiltinFunctionType | type):
        return _is_settled_package(package)
    return callable(value) and package in ("numpy", "cl_array") and not _has_state(value)


def _has_state(function: Any) -> bool:
    """Whether a library's callable is one that users make: a `jit` function, a polynomial, and so on."""
    return hasattr(function, "explain") or not isinstance(getattr(function, "__name__", None), str)


def contents(cell: types.CellType) -> Any:
    """What a variable holds."""
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def layout(array: Any) -> int:
    """0 for C order, 1 for Fortran order and 2 for any other, plus 4 if the array is read-only."""
    if type(array) is CLArray:
        view = array.__cl_view__()
        return _order(view.shape, view.strides, view.dtype.itemsize) + (0 if view.writable else 4)
    flags = array.flags
    return (0 if flags.c_contiguous else 1 if flags.f_contiguous else 2) + (0 if flags.writeable else 4)


@functools.lru_cache(1024)
def _order(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> int:
    if is_dense(shape, strides, itemsize):
        return 0
    return 1 if is_dense(shape[::-1], strides[::-1], itemsize) else 2


def are_apart(*arrays: Any) -> bool:
    """Whether each array certainly has its memory to itself. Testing each pair takes longer."""
    owners = set()
    for array in arrays:
        if type(array) is CLArray:
            owner = array.__cl_view__().allocation
            if owner.exported:
                return False
        elif (
            type(owner := array if array.base is None else array.base) is not np.ndarray
            or not owner.flags.owndata
        ):
            return False
        owners.add(id(owner))
    return len(owners) == len(arrays)


def overlap(one: Any, other: Any) -> bool:
    """Whether two arrays may share memory."""
    if type(one) is type(other) is np.ndarray and not np.may_share_memory(one, other):
        return False
    return extend.overlap(one, other)


def overlaps_itself(array: Any) -> bool:
    """Whether two positions of a strided array may be one element."""
    return repeats_elements(array.shape, array.strides, array.itemsize)


class Inputs:
    """Reads the objects that a region uses, for the call that is being compiled."""

    def __init__(self, device: cl.Device) -> None:
        self.device = device
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {
            each.__name__: each
            for each in (are_apart, contents, layout, overlap, overlaps_itself, inspect.getattr_static)
        }
        self.numbers: dict[Var, str] = {}
        """The text that gives each number."""
        self.arrays: dict[Buffer, Outside] = {}
        self.transposed: set[Buffer] = set()
        """The buffers of arrays in Fortran order, whose axes are reversed."""
        self.objects: dict[Any, Outside] = {}
        """For the array or tuple that stands for an outside object, by its id, that object."""
        self.generators: dict[Outside, Outside] = {}
        """For each random generator, the `State` that the entry function makes."""
        self.hidden: set[Buffer] = set()
        """The arrays of those states."""
        self._paths: dict[str, str] = {}
        self._reached: list[Outside] = []
        self._taken: dict[str, Value] = {}

    def constant(self, value: Any) -> str:
        """The name under which the entry function knows an object."""
        name = next(
            (name for name, each in self.namespace.items() if each is value), f"c{len(self.namespace)}"
        )
        self.namespace[name] = value
        return name

    def reach(self, text: str, found: Any, label: str) -> Outside:
        """The object that an expression gives."""
        if text not in self._paths:
            self._paths[text] = f"p{len(self._paths)}"
            self.lines.append(f"{self._paths[text]} = {text}")
        self._reached.append(Outside(found, self._paths[text], label))
        return self._reached[-1]

    def paths(self) -> list[str]:
        """The variables that hold the objects that the region's results may contain."""
        found = (*self._taken.values(), *self.objects.values(), *self.generators.values())
        return list(dict.fromkeys(each.path for each in found if isinstance(each, Outside)))

    def attribute(self, owner: Outside, name: str) -> Outside:
        """An attribute that takes no code of the user's to read."""
        is_ours = name in _OWN_ATTRIBUTES
        text = (
            f"{owner.path}.{name}" if is_ours else f"getattr({owner.path}, {self.constant(sys.intern(name))})"
        )
        return self.reach(text, getattr(owner.object, name), f"{owner.label}.{name}")

    def item(self, owner: Outside, key: Any, label: str = "") -> Outside:
        """An item of a tuple, list or dict."""
        text = f"{owner.path}[{key if type(key) is int else self.constant(sys.intern(key))}]"
        return self.reach(text, owner.object[key], label or f"{owner.label}[{key!r}]")

    def variable(self, cell: Outside, name: str) -> Value:
        """What a cell holds."""
        found = contents(cell.object)
        text = f"contents({cell.path})" if found is UNBOUND else f"{cell.path}.cell_contents"
        return self.take(self.reach(text, found, name))

    def expect(self, condition: str) -> None:
        """Make the region apply only to calls that meet a condition."""
        if (line := f"if not ({condition}): return None") not in self.lines:
            self.lines.append(line)

    def exactly(self, outside: Outside) -> Any:
        """An object, which must be the same one at each call."""
        self.expect(f"{outside.path} is {self.constant(outside.object)}")
        return outside.object

    def items(self, outside: Outside) -> list[Value]:
        """All the items of a tuple or list."""
        if len(outside.object) > LONGEST_SEQUENCE:
            self.expect(f"len({outside.path}) > {LONGEST_SEQUENCE}")
            raise Unsupported(f"`{outside.label}` has over {LONGEST_SEQUENCE} items; make it an array")
        self.expect(f"len({outside.path}) == {len(outside.object)}")
        return [self.take(self.item(outside, place)) for place in range(len(outside.object))]

    def is_unread(self, owner: Outside) -> bool:
        """Whether the region takes neither the length nor an item of a list, under any of its names."""
        for other in self._taken.values():
            if isinstance(other, Outside) and type(other.object) is list and other.path != owner.path:
                self.expect(f"({owner.path} is {other.path}) is {other.object is owner.object}")
                if other.object is owner.object:
                    return False
        return not any(f"len({owner.path})" in line for line in self.lines)  # Items come after their number.

    def take(self, outside: Outside) -> Value:
        """The value that stands for an object."""
        if outside.path not in self._taken:
            self._taken[outside.path] = self._take(outside)
        return self._taken[outside.path]

    def _take(self, outside: Outside) -> Value:
        found, path = outside.object, outside.path
        if found is None or found is UNBOUND or found is ... or isinstance(found, type | enum.Enum):
            return self.exactly(outside)
        if is_settled(found):
            return self.exactly(outside)
        self.expect(f"type({path}) is {self.constant(type(found))}")
        if type(found) is str or isinstance(found, np.dtype):
            self.expect(f"{path} == {self.constant(found)}")
            return found
        if kind_of(found) is not None:
            return self._number(outside)
        if type(found) is CLArray:
            self.expect(f"{path}.device is {self.constant(found.device)}")
            self.expect(f"{path}._is_scalar is {found._is_scalar}")
            if found._is_scalar:
                return self.take(self.reach(f"{path}.get()[()]", found.get()[()], outside.label))
        if type(found) in (np.ndarray, CLArray):
            return self._array(outside)
        if type(found) is slice:
            return slice(*[self.take(self.attribute(outside, name)) for name in ("start", "stop", "step")])
        if type(found) is tuple or (isinstance(found, tuple) and hasattr(found, "_fields")):
            made = tuple(self.items(outside)) if type(found) is tuple else Record(self.items(outside))
            if isinstance(made, Record):
                made.owner = type(found)
            self.objects[id(made)] = outside
            return made
        return outside

    def _number(self, outside: Outside) -> Expr:
        found, path = outside.object, outside.path
        kind = kind_of(found)
        assert kind is not None
        if kind.family != "i" or kind.dtype == np.uint64:
            variable = Var(kind, outside.label, sample=found)
            self.numbers[variable] = path
            return variable
        size = abs(int(found))
        low, high = (0, SMALL) if size < SMALL else (SMALL, WIDE) if size < WIDE else (size, size + 1)
        text = path if kind.weak else f"int({path})"
        self.expect(f"{low} <= abs({text}) < {high}" if size < WIDE else f"{path} == {self.constant(found)}")
        if size >= WIDE:
            return const(found)
        variable = Var(INT, outside.label, high - 1, sample=int(found))
        self.numbers[variable] = text
        return call(retag, kind, variable)

    def _array(self, outside: Outside) -> View:
        found, path = outside.object, outside.path
        dtype, order = found.dtype, layout(found)
        known = self.constant(dtype)
        self.expect(f"({path}.dtype is {known} or {path}.dtype == {known}) and {path}.ndim == {found.ndim}")
        if dtype not in NUMBER_DTYPES or found.ndim > len(AXES):
            raise Unsupported(f"`{outside.label}` is a {found.ndim}-d array of {dtype}")
        if "fp64" not in self.device.features and single(dtype) != dtype:
            raise Unsupported(f"`{outside.label}` holds {dtype}, and {self.device.name} has no fp64")
        if type(found) is CLArray and found.device is not self.device:
            raise Unsupported(f"`{outside.label}` is on another device")
        is_usual = type(found) is np.ndarray and not order
        self.expect(f"{path}.flags.carray or " * is_usual + f"layout({path}) == {order}")
        extents = self.reach(f"{path}.shape", found.shape, "")
        shape: list[Expr] = []
        for axis, extent in enumerate(found.shape):
            text = f"{extents.path}[{axis}]"
            is_row = 0 < axis == found.ndim - 1
            if extent == 1 or (is_row and 1 < extent <= _SHORT_ROW) or extent >= SMALL:
                self.expect(f"{text} == {extent}")
                shape.append(const(extent))
            else:
                self.expect(f"1 != {text} < {SMALL}" + (f" and not 1 < {text} <= {_SHORT_ROW}" * is_row))
                variable = Var(INT, f"{outside.label}.shape[{axis}]", SMALL, True, extent)
                self.numbers[variable] = text
                shape.append(variable)
        is_fortran = order & 3 == 1
        buffer = Buffer(dtype, tuple(shape[::-1] if is_fortran else shape), outside.label, order & 3 != 2)
        buffer.is_input = True
        for other, earlier in self.arrays.items():
            if overlap(found, earlier.object):
                buffer.overlaps.add(other)
                other.overlaps.add(buffer)
        self.arrays[buffer] = outside
        view = whole(buffer, order < 4)
        if is_fortran:
            self.transposed.add(buffer)
            view = view.transposed(range(found.ndim)[::-1])
        self.objects[id(view)] = outside
        return view

    def signature(self) -> object:
        """What is equal for two traces that met the same types and constants."""
        return *self.lines, *map(id, self.namespace.values())

    def is_host(self, buffer: Buffer) -> bool:
        """Whether a buffer is one of NumPy's own arrays."""
        return buffer in self.arrays and type(self.arrays[buffer].object) is np.ndarray

    def forget(self) -> None:
        """Let go of the objects of the call that was compiled."""
        for outside in self._reached:
            outside.object = None

    def protect(self, written: set[Buffer]) -> None:
        """Expect the same overlaps as in this call, for the inputs that the region writes."""
        pairs, tests = list(self.arrays.items()), []
        for place, (buffer, outside) in enumerate(pairs):
            if buffer in written and not buffer.dense:
                repeats = overlaps_itself(outside.object)
                self.expect(f"overlaps_itself({outside.path}) is {repeats}")
                if repeats:
                    raise Unsupported(f"`{outside.label}` is written, and its elements share memory")
            for other, earlier in pairs[:place]:
                if buffer in written or other in written:
                    tests.append(f"overlap({outside.path}, {earlier.path}) is {other in buffer.overlaps}")
        if tests:
            paths = ", ".join(outside.path for _, outside in pairs)
            is_usual = not any(buffer.overlaps for buffer in self.arrays)
            self.expect(f"are_apart({paths}) or " * is_usual + " and ".join(tests))
