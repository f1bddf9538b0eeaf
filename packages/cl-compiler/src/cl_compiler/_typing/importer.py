"""Turn host objects into values, and record the preconditions that this puts on each launch."""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import MAX_EXTENT, Constant, Memory, Operand, Parameter, Space, Type
from cl_compiler._typing import formulas, limits
from cl_compiler._typing.draft import KernelDraft
from cl_compiler._typing.inputs import (
    ArgumentError,
    ArrayInput,
    GlobalSize,
    Seed,
    Word,
    has_other_arithmetic,
    is_supported,
)
from cl_compiler._typing.layout import FIRST_WORD, Digest, digest
from cl_compiler._typing.paths import Path, Precondition, Step, Test
from cl_compiler._typing.values import (
    BOOL,
    INT64,
    REGISTER_TYPES,
    Array,
    Fields,
    Host,
    Known,
    List,
    Partial,
    PyValue,
    Scalar,
    Unusable,
    as_tuple,
)
from cl_core import Device
from cl_core.extend import overlap, stage, view_of

_NUMBERS = (int, float, complex, np.number, np.bool_)
_PLAIN = (str, bytes, np.dtype, range, frozenset, types.NoneType, types.EllipsisType)
_UNIQUE: tuple[type[Any], ...] = (type, enum.Enum, np.ufunc, types.BuiltinFunctionType, np.finfo, np.iinfo)
_ARGUMENT_HELP = "Pass arrays, numbers, functions, dtypes, enums, or tuples and dataclasses of them."


class OtherDevice(Exception):
    """The kernel's only device arrays are captured ones, and they are not on the current device."""


def _is_constant(value: Any, depth: int = 0) -> bool:
    if isinstance(value, tuple):
        return depth < limits.ARGUMENT_DEPTH and all(_is_constant(item, depth + 1) for item in value)
    return isinstance(value, (*_NUMBERS, *_PLAIN, *_UNIQUE))


class Importer:
    """Turns host objects into values for one compilation."""

    def __init__(self, kernel: KernelDraft, builder: Builder, in_library: Callable[[], bool]) -> None:
        self._kernel, self._builder, self._in_library = kernel, builder, in_library
        self.inputs = kernel.inputs
        self._objects: dict[Path, Any] = {}
        """The user's array objects, to test them for overlap."""
        self._hosts: list[Host] = []
        self._digests: dict[ArrayInput, Digest] = {}
        self._roots: dict[int, Path] = {}
        self._recorded: set[tuple[Path | None, Test, Any]] = set()
        self._parameters: dict[object, Parameter] = {}

    def root(self, target: Any, label: str = "") -> Path:
        """The path that starts at a fixed object."""
        return self._roots.setdefault(id(target), Path(Step.OBJECT, target, label))

    def precondition(self, path: Path | None, test: Test, expected: Any) -> None:
        """Record a precondition on a host object. Without a path the object cannot change, and needs none."""
        key = (path, test, expected if test is Test.LACKS else None)
        if path is not None and key not in self._recorded:
            self._recorded.add(key)
            self.inputs.preconditions.append(Precondition(path, test, expected))

    def parameter(
        self,
        source: Path | Word | GlobalSize | Seed,
        type: Type,
        name: str,
        bounds: tuple[int, int] | None = None,
    ) -> Parameter:
        """The kernel parameter that launches fill from a source."""
        if source not in self._parameters:
            self._parameters[source] = parameter = Parameter(type, name, bounds=bounds)
            self.inputs.sources[parameter] = source
        return self._parameters[source]

    def global_size(self, axis: int) -> Parameter:
        """The parameter that holds `global_size` on one of NumPy's axes."""
        return self.parameter(GlobalSize(axis), Type.I64, f"global_size{axis}", (1, MAX_EXTENT))

    def host(self, value: Any, path: Path | None, variable: bool) -> Host:
        """The Host for an object, which `release` lets go of if launches pass it as data."""
        host = Host(value, path, variable)
        if variable:
            self._hosts.append(host)
        return host

    def release(self) -> None:
        """Let go of the arguments. The front end's objects form cycles, which would keep arrays allocated."""
        self._objects.clear()
        self._digests.clear()
        for host in self._hosts:
            object.__setattr__(host, "object", None)

    def follow(self, host: Host, step: Step, key: Any, label: str | None = None) -> Host:
        """An attribute or item of a host object, which `take` has not turned into a value yet."""
        found = getattr(host.object, key) if step is Step.ATTRIBUTE else host.object[key]
        return self.host(found, host.path and host.path.child(step, key, label), host.variable)

    def take(self, host: Host) -> PyValue:
        """The value that stands for a host object."""
        value, path = host.object, host.path
        known: Known = value
        if isinstance(value, _UNIQUE):
            self.precondition(path, Test.IDENTITY, value)
            return known
        if path and isinstance(value, _NUMBERS) and (host.variable or self._varies(path)):
            return self._number(value, path)
        if isinstance(value, _PLAIN) or (not host.variable and _is_constant(value)):
            self.precondition(path, Test.VALUE, value)
            return known
        if isinstance(value, types.ModuleType):
            self.precondition(path, Test.IDENTITY, value)
            return Host(value, self.root(value, path.label if path else value.__name__))
        if isinstance(value, np.ndarray) or view_of(value) is not None:
            return self._array(value, path or self.root(value, "table"))
        self.precondition(path, Test.TYPE, type(value))
        if isinstance(value, (tuple, list)):
            return self._sequence(host)
        if isinstance(value, types.MethodType):
            function, instance = (self.attribute(host, name) for name in ("__func__", "__self__"))
            return Partial(function, (instance,))
        if isinstance(value, functools.partial):
            keywords = self.follow(host, Step.ATTRIBUTE, "keywords")
            self.precondition(keywords.path, Test.LENGTH, len(value.keywords))
            given = {name: self.take(self.follow(keywords, Step.ITEM, name)) for name in value.keywords}
            function, arguments = (self.attribute(host, name) for name in ("func", "args"))
            return Partial(function, as_tuple(arguments), given)
        if isinstance(value, np.void) and value.dtype.names is not None:
            self.attribute(host, "dtype")
            return Fields({n: self.take(self.follow(host, Step.ITEM, n)) for n in value.dtype.names})
        return host

    def _varies(self, path: Path) -> bool:
        """Whether a number that the user's function captures changes so often that it is passed at launch."""
        return (
            path.label in self._kernel.options.varying and path.parent is not None and not self._in_library()
        )

    def exact(self, value: Any) -> Any:
        """The object behind a Host, with the precondition that it stays equal. Other values are unchanged."""
        if not isinstance(value, Host):
            return value
        self.precondition(value.path, Test.VALUE, value.object)
        return value.object

    def attribute(self, host: Host, name: str) -> PyValue:
        """The value of a host object's attribute."""
        return self.take(self.follow(host, Step.ATTRIBUTE, name))

    def check_argument(self, host: Host, depth: int = 0) -> None:
        """Import every part of an argument, used or not, and reject any that a device cannot hold."""
        value, label = host.object, host.path.label if host.path else ""
        if depth > limits.ARGUMENT_DEPTH:
            problem = f"argument `{label[:80]}` is nested more than {limits.ARGUMENT_DEPTH} deep"
            raise ArgumentError(TypeError(problem))
        parts = []
        if isinstance(value, tuple):
            names = getattr(value, "_fields", None)
            parts = [
                self.follow(host, Step.ITEM, place, f"{label}.{names[place]}" if names else None)
                for place in range(len(value))
            ]
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            parts = [self.follow(host, Step.ATTRIBUTE, field.name) for field in dataclasses.fields(value)]
        else:
            taken = None if isinstance(value, list) else self.take(host)
            opaque = isinstance(taken, Host) and not (callable(value) or isinstance(value, types.ModuleType))
            if opaque or isinstance(value, list):
                problem = f"argument `{label}` is a {type(value).__name__}, which cannot live on a device."
                raise ArgumentError(TypeError(f"{problem} {_ARGUMENT_HELP}"))
            return
        self.precondition(host.path, Test.TYPE, type(value))
        for part in parts:
            self.check_argument(part, depth + 1)

    def _sequence(self, host: Host) -> PyValue:
        value = host.object
        if len(value) > limits.UNROLL:
            problem = f"a kernel cannot take a {type(value).__name__} of more than {limits.UNROLL} items"
            raise Refusal(problem, "Use an array.")
        self.precondition(host.path, Test.LENGTH, len(value))
        items = tuple(self.take(self.follow(host, Step.ITEM, place)) for place in range(len(value)))
        return List(items) if isinstance(value, list) else tuple.__new__(type(value), items)

    def _number(self, value: Any, path: Path) -> Scalar | Unusable:
        kernel = self._kernel
        self.precondition(path, Test.TYPE, type(value))
        weak = not isinstance(value, np.generic)
        if not weak:
            dtype = value.dtype
        elif isinstance(value, int):
            dtype = BOOL if isinstance(value, bool) else INT64
        else:
            dtype = kernel.weak_float if isinstance(value, float) else kernel.weak_complex
        if dtype not in REGISTER_TYPES:
            raise ArgumentError(TypeError(f"argument `{path.label}` is a {dtype}, which kernels do not have"))
        type_ = REGISTER_TYPES[dtype]
        if type_ is Type.F64 and "fp64" not in kernel.device.features:
            return Unusable(
                f"`{path.label}` is {dtype}, which needs fp64, and {kernel.device.name} lacks it",
                "Pass a Python number or a single-precision one.",
            )
        if type_ is Type.BOOL:
            byte = self.parameter(path.child(Step.CALL, int, path.label), Type.U8, path.label, (0, 1))
            return Scalar(dtype, (self._builder.compute(Op.NE, byte, Constant(Type.U8, 0)),), weak)
        paths = (
            [path.child(Step.ATTRIBUTE, part) for part in ("real", "imag")] if dtype.kind == "c" else [path]
        )
        parts = tuple(self.parameter(part, type_, part.label) for part in paths)
        if type_.is_integer:
            self.inputs.integers[parts[0]] = value
        return Scalar(dtype, parts, weak)

    def _array(self, value: Any, path: Path) -> Array:
        if path in self.inputs.arrays:
            return self.inputs.arrays[path].array
        name, device = path.label, self._kernel.device
        view = view_of(value)
        on_host = view is None
        dtype = value.dtype.newbyteorder("=") if view is None else view.dtype
        if not is_supported(dtype):
            raise ArgumentError(TypeError(f"`{name}` has dtype {dtype}, which kernels do not have"))
        if has_other_arithmetic(value):
            problem = f"`{name}` is a {type(value).__name__}, whose arithmetic kernels do not have"
            raise ArgumentError(TypeError(f"{problem}. Pass plain arrays."))
        words = digest(view or stage(device, [value]).views[0])
        layout = words[0]
        self._check_device(name, layout.device, device)
        memory = Memory(Space.GLOBAL, layout.element, name)
        self._kernel.access[memory] = layout.access if layout.writable or layout.access != "rw" else ""
        viewer = type(value) if hasattr(type(value), "__cl_view__") else None
        entry = ArrayInput(path, layout, Array(memory, layout.dtype, integer(0), (), ()), on_host, viewer)

        def word(place: int, role: str, lowest: int) -> Operand:
            parameter = self.parameter(
                Word(entry, FIRST_WORD + place), Type.I64, f"{name}_{role}", (lowest, MAX_EXTENT)
            )
            self.inputs.integers[parameter] = words[FIRST_WORD + place]
            return parameter

        axes = range(layout.ndim)
        unit = integer(layout.dtype.itemsize // layout.element.size)
        entry.array = Array(
            memory,
            layout.dtype,
            word(0, "offset", 0),
            tuple(word(1 + axis, f"shape{axis}", 0) for axis in axes),
            tuple(
                unit
                if axis == layout.unit_axis
                else word(1 + layout.ndim + axis, f"stride{axis}", -MAX_EXTENT)
                for axis in axes
            ),
            name,
            layout.alignment,
        )
        self.inputs.arrays[path], self._objects[path], self._digests[entry] = entry, value, words
        return entry.array

    def _check_device(self, name: str, found: Device, expected: Device) -> None:
        if found is expected:
            return
        for other in self.inputs.arrays.values():
            if not other.on_host:
                problem = f"`{other.path.label}` is on {expected!r} but `{name}` is on {found!r}"
                raise ArgumentError(ValueError(f"{problem}; a kernel's arrays must be on one device"))
        raise OtherDevice(found)

    def may_overlap(self, one: Memory, other: Memory) -> bool:
        """Whether two different memories share bytes in this launch. If not, that becomes a precondition."""
        paths = {entry.array.memory: path for path, entry in self.inputs.arrays.items()}
        if one not in paths or other not in paths:
            return False
        if overlap(self._objects[paths[one]], self._objects[paths[other]]):
            return True
        self.inputs.required_disjoint.add((paths[one], paths[other]))
        return False

    def specialise(self, extent: Operand) -> int | None:
        """The value of an extent, as a new precondition, if it is small and depends only on shapes."""
        formula = self._kernel.formulas.find(extent)
        if formula is None:
            return None
        values: dict[object, int] = {}
        bounded = extent in self._kernel.bounded_extents
        for leaf in formulas.leaves(formula):
            source = self.inputs.sources[leaf] if isinstance(leaf, Parameter) else None
            if not isinstance(source, Word):
                return None
            values[leaf] = self._digests[source.array][source.place]
            bounded = bounded or not source.array.path.is_argument
        number = int(formulas.evaluate(formula, values.__getitem__).value)
        if number > (limits.BOUNDED_EXTENT if bounded else limits.SPECIALISED_EXTENT):
            return None
        self.inputs.required_extents[formula] = number
        return number
