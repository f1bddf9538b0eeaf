"""The `kernel` decorator, and the objects that it makes."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike

import cl_core as cl
from cl_compiler import _pipeline, _settings
from cl_compiler._errors import CompileError
from cl_compiler._ir import text
from cl_compiler._kernels.site import LaunchSite
from cl_compiler._kernels.variant import Variant
from cl_compiler._kernels.variants import Variants
from cl_compiler._launch.generate import WaitFor
from cl_compiler._launch.planner import Size, check_rank, smallest
from cl_compiler._typing.draft import Options
from cl_compiler._typing.values import Wrapper


def _forwarding(target: Callable[..., Any]) -> types.FunctionType:
    def forward(*arguments: Any) -> None:
        target(*arguments)

    forward.__name__ = getattr(getattr(target, "func", target), "__name__", type(target).__name__)
    assert isinstance(forward, types.FunctionType)
    return forward


class _Launchable:
    _variants: Variants
    _site: LaunchSite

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
        signature = self._variants.signature
        if keywords or len(arguments) not in signature.complete:
            arguments = signature.bind(arguments, keywords)
        try:
            return self._site.launch(global_size, local_size, wait_for, arguments)
        except CompileError as error:
            raise error.with_traceback(None) from None


class Kernel(_Launchable, Wrapper):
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
        self.__wrapped__ = function
        self._variants = Variants(self._function, options)
        self._site = LaunchSite(self._variants)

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
        return (
            name if found is self and not by_value else (Kernel, (self.__wrapped__, self._variants.options))
        )

    def compile(self, /, *arguments: Any, ndim: int = 1, **keywords: Any) -> CompiledKernel:
        """Compile for arguments like these, and for launches with `ndim` axes."""
        variants = self._variants
        flat, target = (
            variants.signature.bind(arguments, keywords),
            variants.options.target or _settings.target(),
        )
        try:
            return CompiledKernel(self, variants.find(flat, check_rank(ndim), target, smallest(ndim)))
        except CompileError as error:
            raise error.with_traceback(None) from None


class CompiledKernel(_Launchable):
    """A kernel compiled for one device. Calling it launches there, and compiles again if it must."""

    __module__ = "cl_compiler"

    def __init__(self, kernel: Kernel, variant: Variant) -> None:
        self._variants, self._variant = kernel._variants, variant
        self._site = LaunchSite(self._variants, variant)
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
        return f"<CompiledKernel {self._variants.function.__name__} for {self.device.name}>"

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


def launch_site(
    kernel: Kernel, global_size: Size, local_size: Size | None = None
) -> Callable[[tuple[Any, ...]], cl.Event]:
    """A function that launches a kernel on a tuple of all its arguments.

    It remembers the variant that it last used, so launches of the kernel from elsewhere do not slow it.
    """
    return functools.partial(LaunchSite(kernel._variants).launch, global_size, local_size, None)


def resizable_site(kernel: Kernel) -> Callable[[Size, Size | None, WaitFor, tuple[Any, ...]], cl.Event]:
    """Like `launch_site`, but the function takes `global_size`, `local_size` and `wait_for` first."""
    return LaunchSite(kernel._variants).launch


def make_options(
    boundscheck: bool = True,
    fma: bool = False,
    fastmath: bool = False,
    default_float: DTypeLike | None = None,
    target: str | None = None,
    library: bool = False,
    ordered: bool = False,
    across_items: bool = True,
) -> Options:
    """Check the arguments of `kernel`."""
    weak = None if default_float is None else np.dtype(default_float)
    if weak is not None and weak not in (np.float32, np.float64):
        raise ValueError(f"default_float must be float32 or float64, not {weak}")
    _pipeline.check_target(target)
    return Options(bool(boundscheck), bool(fma), bool(fastmath), weak, target, library, ordered, across_items)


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
