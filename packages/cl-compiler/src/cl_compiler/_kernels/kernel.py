"""The `kernel` decorator, and the choice among a kernel's compiled variants."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import sys
import threading
import types
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike

import cl_core as cl
from cl_compiler import _environment, _pipeline, _simulator
from cl_compiler._errors import CompileError
from cl_compiler._ir import text
from cl_compiler._kernels.variant import Variant
from cl_compiler._launch.generate import OTHER, Launch
from cl_compiler._launch.geometry import Shape, Size, check_rank, sizes, smallest
from cl_compiler._launch.signature import Signature
from cl_compiler._typing.context import Options
from cl_compiler._typing.layout import digest
from cl_compiler._typing.paths import Test
from cl_core.extend import view_of

WaitFor = cl.Event | Sequence[cl.Event] | None

_MOST_VARIANTS = 1024
_MOST_SAMPLES = 6
"""How many variants may differ only in their premises. The next one has none."""
_MOST_CONSTANTS = 2
_CHANGES_OF_CAPTURED = 5
_CHANGES_OF_ARGUMENT = 32
_PLAIN_KEYS = (int, float, str, type, np.dtype, np.ufunc)


def _forwarding(target: Callable[..., Any]) -> types.FunctionType:
    def forward(*arguments: Any) -> None:
        target(*arguments)

    forward.__name__ = getattr(getattr(target, "func", target), "__name__", type(target).__name__)
    assert isinstance(forward, types.FunctionType)
    return forward


def _kind(value: Any, depth: int = 0) -> object:
    """Something cheap that arguments have in common if one variant takes them both."""
    if isinstance(value, tuple):
        return tuple([_kind(item, depth + 1) for item in value]) if depth < 2 else tuple
    if isinstance(value, (int, float)):
        return type(value)
    if isinstance(value, types.FunctionType):
        return id(value.__code__)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim
    view = view_of(value)
    return type(value) if view is None else (view.memo or digest(view))[0]


def _misses(*launch: Any) -> int:
    return OTHER


class Kernel:
    """A Python function that runs on a device, once for each work-item. `kernel` makes one."""

    __module__ = "cl_compiler"
    __name__: str

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        if not callable(function):
            raise TypeError(f"kernel() takes a function, not {type(function).__name__}")
        while isinstance(function, Kernel):
            function = function.__wrapped__
        self._function = function if isinstance(function, types.FunctionType) else _forwarding(function)
        functools.update_wrapper(self, self._function, updated=())
        self.__wrapped__: Callable[..., Any] = function
        self._options = options
        self._signature = Signature(self._function)
        self._variants: dict[Hashable, list[Variant]] = {}
        self._count = 0
        self._last: tuple[str | None, Launch, Variant | None] = (None, _misses, None)
        self._changes: collections.Counter[str] = collections.Counter()
        self._compiling = threading.RLock()

    def __repr__(self) -> str:
        return f"<Kernel {self._function.__qualname__}>"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function's name stands for the kernel, so `pickle` cannot find the function by it.
        # `cloudpickle` sends functions by value, which a script's own need.
        module, name = self._function.__module__, self._function.__qualname__
        found: Any = functools.reduce(
            lambda at, part: getattr(at, part, None), name.split("."), sys.modules.get(module)
        )
        by_value = module == "__main__" and "cloudpickle" in sys._getframe(1).f_globals.get("__name__", "")
        return name if found is self and not by_value else (Kernel, (self.__wrapped__, self._options))

    def __call__(
        self,
        /,
        *arguments: Any,
        global_size: Size,
        local_size: Size | None = None,
        wait_for: WaitFor = None,
        **keywords: Any,
    ) -> cl.Event:
        """Start the kernel on the device that holds its arrays. With a NumPy array among them, wait too."""
        if keywords or len(arguments) not in self._signature.complete:
            arguments = self._signature.bind(arguments, keywords)
        target, launch, variant = self._last
        wanted = self._options.target or _environment.target()
        if _simulator.is_on(self._options):
            return self._simulate(arguments, (global_size, local_size), wait_for, wanted)
        outcome = launch(arguments, global_size, local_size, wait_for) if wanted == target else OTHER
        if not isinstance(outcome, int):
            return outcome
        try:
            return self._dispatch(arguments, global_size, local_size, wait_for, wanted, variant, outcome)
        except CompileError as error:
            raise error.with_traceback(None) from None

    def _dispatch(
        self,
        arguments: tuple[Any, ...],
        global_size: Size,
        local_size: Size | None,
        wait_for: WaitFor,
        target: str | None,
        previous: Variant | None,
        miss: int,
    ) -> cl.Event:
        rank = check_rank(len(sizes(global_size, "global_size")))
        key = self._key(arguments, rank, target)
        for variant in self._variants.get(key, []):
            outcome = variant.launch(arguments, global_size, local_size, wait_for)
            if not isinstance(outcome, int):
                break
        else:
            variant = self._variant(key, arguments, rank, target, (global_size, local_size))
            if previous is not None and miss != OTHER:
                self._note_change(previous, miss)
            outcome = variant.launch(arguments, global_size, local_size, wait_for)
            if isinstance(outcome, int):
                guards = variant.lowered.translation.inputs.guards
                subject = "something" if outcome == OTHER else f"`{guards[outcome].path.label}`"
                raise RuntimeError(
                    f"{self.__name__}() depends on {subject}, which changes each time it is read"
                )
        if variant.lowered.preconditions.has_sample:  # Otherwise, a faster variant may take the next launch.
            self._last = target, variant.launch, variant
        return outcome

    def _simulate(
        self, arguments: tuple[Any, ...], shape: Shape, wait_for: WaitFor, target: str | None
    ) -> cl.Event:
        from cl_compiler._simulator import launching  # Only programs that simulate pay for loading it.

        rank = check_rank(len(sizes(shape[0], "global_size")))
        variant = self._variant(self._key(arguments, rank, target), arguments, rank, target, shape)
        return launching.launch(self._function, variant, arguments, *shape, wait_for)

    def _key(self, arguments: tuple[Any, ...], rank: int, target: str | None) -> Hashable:
        constants = [
            value for value in self._signature.constants(arguments) if isinstance(value, _PLAIN_KEYS)
        ]
        return rank, target, *map(_kind, arguments), *map(hash, constants)

    def _varying(self, key: Hashable, arguments: tuple[Any, ...]) -> frozenset[str]:
        """The captured numbers that a library's kernel takes at run time, since they keep changing.

        The user of a library cannot pass them as arguments instead, as the author of a kernel can.
        """
        if not self._options.library:
            return frozenset()
        misses = collections.Counter(each.changed_number(arguments) for each in self._variants.get(key, []))
        return frozenset(label for label, count in misses.items() if label and count >= _MOST_CONSTANTS)

    def _lower(
        self, key: Hashable, arguments: tuple[Any, ...], rank: int, shape: Shape | None = None
    ) -> _pipeline.Lowered:
        if self._signature.code is not self._function.__code__:  # A reloader has replaced the code.
            self._signature = Signature(self._function)
        described = self._signature.describe(arguments)
        if varying := self._varying(key, arguments):
            options = dataclasses.replace(self._options, varying=varying)
            with contextlib.suppress(CompileError):  # The code may need a constant, as an array's size.
                return _pipeline.lower(_pipeline.translate(self._function, described, options, rank), shape)
        return _pipeline.lower(_pipeline.translate(self._function, described, self._options, rank), shape)

    def _variant(
        self, key: Hashable, arguments: tuple[Any, ...], rank: int, target: str | None, shape: Shape
    ) -> Variant:
        with self._compiling:
            alike = [variant for variant in self._variants.get(key, []) if variant.fits(arguments)]
            for variant in alike:
                if variant.accepts(arguments, shape):
                    return variant
            if len(alike) < _MOST_SAMPLES:
                variant = self._keep(
                    key, Variant(self._lower(key, arguments, rank, shape), len(arguments), target)
                )
                # The sample had to guess the group size, which the built kernel may limit.
                if variant.accepts(arguments, shape) or not variant.fits(arguments):
                    return variant
            return self._keep(key, Variant(self._lower(key, arguments, rank), len(arguments), target))

    def _keep(self, key: Hashable, variant: Variant) -> Variant:
        # Lists are replaced, never changed, since launches read them without the lock.
        others = self._variants.pop(key, [])
        self._variants[key] = (
            [variant, *others] if variant.lowered.preconditions.has_sample else [*others, variant]
        )
        self._count += 1
        if self._count > _MOST_VARIANTS:
            oldest = next(iter(self._variants))
            self._variants[oldest] = self._variants[oldest][:-1]
            self._count -= 1
            if not self._variants[oldest]:
                del self._variants[oldest]
        return variant

    def _note_change(self, variant: Variant, miss: int) -> None:
        guard = variant.lowered.translation.inputs.guards[miss]
        if guard.test is not Test.VALUE or (self._options.library and guard.path.is_argument):
            return
        label, parameter = guard.path.label, guard.path.parent is None
        self._changes[label] += 1
        if self._changes[label] == (_CHANGES_OF_ARGUMENT if parameter else _CHANGES_OF_CAPTURED):
            remedy = "Drop its `Const` annotation." if parameter else "Pass it as an argument instead."
            problem = f"kernel {self.__name__}() keeps compiling, since `{label}` keeps changing."
            warnings.warn(f"{problem} {remedy}", RuntimeWarning, stacklevel=4)

    def compile(self, /, *arguments: Any, ndim: int = 1, **keywords: Any) -> CompiledKernel:
        """Compile for arguments like these, and for launches with `ndim` axes."""
        flat = self._signature.bind(arguments, keywords)
        target = self._options.target or _environment.target()
        key = self._key(flat, check_rank(ndim), target)
        try:
            return CompiledKernel(self, self._variant(key, flat, ndim, target, smallest(ndim)))
        except CompileError as error:
            raise error.with_traceback(None) from None


class CompiledKernel:
    """A kernel compiled for one device. Calling it launches, as calling the kernel does."""

    __module__ = "cl_compiler"

    def __init__(self, kernel: Kernel, variant: Variant) -> None:
        self._kernel = kernel
        self._variant = self._recent = variant
        self.device: cl.Device = variant.device
        self.target: str = variant.target
        """What the driver got: "spirv" or "opencl-c"."""
        self.max_work_group_size: int = variant.largest_group
        self.preferred_work_group_size_multiple: int = variant.launcher.preferred_work_group_size_multiple
        self.local_memory_size: int = variant.lowered.local_bytes
        """The bytes of the local arrays whose size does not depend on the launch."""
        self.cooperative: bool = variant.lowered.translation.cooperative
        """Whether a launch needs a `local_size` that divides its `global_size`."""

    def __repr__(self) -> str:
        return f"<CompiledKernel {self._kernel.__name__} for {self.device.name}>"

    @property
    def ir(self) -> str:
        """The intermediate form after the passes, for reading. Its format may change."""
        return text.render(self._variant.lowered.kernel)

    @property
    def spirv(self) -> bytes:
        """The SPIR-V module."""
        return self._variant.spirv

    @property
    def opencl_c(self) -> str:
        """The OpenCL C source."""
        return self._variant.opencl_c

    def __call__(
        self,
        /,
        *arguments: Any,
        global_size: Size,
        local_size: Size | None = None,
        wait_for: WaitFor = None,
        **keywords: Any,
    ) -> cl.Event:
        """Launch on this device, compiling again if the arguments or what the kernel captures need it."""
        kernel = self._kernel
        if keywords or len(arguments) not in kernel._signature.complete:
            arguments = kernel._signature.bind(arguments, keywords)
        simulated = _simulator.is_on(kernel._options)
        recent = self._recent
        outcome = OTHER if simulated else recent.launch(arguments, global_size, local_size, wait_for)
        if not isinstance(outcome, int):
            return outcome
        for device in _devices(arguments):
            if device is not self.device:
                problem = f"{kernel.__name__}() was compiled for {self.device!r}"
                raise ValueError(f"{problem}, but its arguments are on {device!r}")
        with cl.use_device(self.device):
            if simulated:
                return kernel._simulate(arguments, (global_size, local_size), wait_for, self.target)
            sized = global_size, local_size
            event = kernel._dispatch(arguments, *sized, wait_for, self.target, recent, outcome)
        # Another thread may have launched since, so the kernel's latest variant need not be for this device.
        latest = kernel._last[2]
        if latest is not None and latest.device is self.device and latest.target == self.target:
            self._recent = latest
        return event


def _devices(value: Any) -> list[cl.Device]:
    if isinstance(value, tuple):
        return [device for item in value for device in _devices(item)]
    if hasattr(type(value), "__dataclass_fields__"):
        return _devices(tuple(getattr(value, name, None) for name in value.__dataclass_fields__))
    view = view_of(value)
    return [] if view is None else [view.allocation.device]


def make_options(
    boundscheck: bool = True,
    fma: bool = False,
    fastmath: bool = False,
    default_float: DTypeLike | None = None,
    target: str | None = None,
    library: bool = False,
    ordered: bool = False,
) -> Options:
    """Check the arguments of `kernel`."""
    weak = None if default_float is None else np.dtype(default_float)
    if weak is not None and weak not in (np.float32, np.float64):
        raise ValueError(f"default_float must be float32 or float64, not {weak}")
    _pipeline.check_target(target)
    return Options(bool(boundscheck), bool(fma), bool(fastmath), weak, target, library, ordered)


@overload
def kernel(
    function: Callable[..., Any],
    /,
    *,
    boundscheck: bool = True,
    fma: bool = False,
    fastmath: bool = False,
    default_float: DTypeLike | None = None,
    target: str | None = None,
) -> Kernel: ...
@overload
def kernel(
    *,
    boundscheck: bool = True,
    fma: bool = False,
    fastmath: bool = False,
    default_float: DTypeLike | None = None,
    target: str | None = None,
) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    boundscheck: bool = True,
    fma: bool = False,
    fastmath: bool = False,
    default_float: DTypeLike | None = None,
    target: str | None = None,
) -> Kernel | Callable[[Callable[..., Any]], Kernel]:
    """Make a function a kernel. It is compiled at its first launch with each set of argument types.

    Args:
        boundscheck: Whether a bad index raises IndexError, and a number that does not fit OverflowError.
            Without the checks, the index may corrupt memory, and the number wraps.
        fma: Whether `a * b + c` may round once.
        fastmath: Whether the driver may also reorder float arithmetic and assume that it stays finite.
        default_float: What a Python float is: float32 or float64. By default, the widest on the device.
        target: "spirv" or "opencl-c". By default `CL_COMPILER_TARGET`, or SPIR-V if the device takes it.
    """
    options = make_options(boundscheck, fma, fastmath, default_float, target)
    return functools.partial(Kernel, options=options) if function is None else Kernel(function, options)
