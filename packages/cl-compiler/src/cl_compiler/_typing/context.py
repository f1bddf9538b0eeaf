"""What typing code is given: the builder, the device, the options, and the ways to fail and to call."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import TRUE, Builder
from cl_compiler._ir.types import Operand, Position
from cl_compiler._typing.values import DType, Scalar
from cl_core import Device


@dataclass(frozen=True, slots=True)
class Options:
    """The arguments of `@kernel`."""

    boundscheck: bool = True
    fma: bool = False
    fastmath: bool = False
    default_float: DType | None = None
    target: str | None = None
    library: bool = False
    ordered: bool = False
    """Whether a library's own loops keep the order of their float sums too."""
    varying: frozenset[str] = frozenset()
    """The labels of captured numbers that are read at each launch, as arguments are."""


@dataclass(frozen=True, slots=True)
class Site:
    """A place that reports to the host, and how the host makes text of the numbers that it sends."""

    position: Position | None
    render: Callable[..., str | BaseException]
    numbers: tuple[tuple[DType, bool], ...]
    """The dtype and weakness of each number sent."""
    exception: type[BaseException] | None = None


class Context(Builder, abc.ABC):
    """One compilation of one kernel."""

    def __init__(self, device: Device, options: Options, rank: int) -> None:
        super().__init__()
        self.device = device
        self.options = options
        self.rank = rank
        self.sites: list[Site] = []
        self.inline_demands = 0
        self.overflow_checks: list[tuple[Operand, nodes.Body]] = []
        """The results of Python's ints that may have wrapped, each with the statements that check it."""
        self.half_bits: dict[Operand, Operand] = {}
        """For each float32 that was unpacked from a float16, those bits."""
        widest = np.dtype(np.float64 if "fp64" in device.features else np.float32)
        self.weak_float: DType = widest if options.default_float is None else options.default_float
        self.weak_complex: DType = np.result_type(self.weak_float, np.complex64)

    @abc.abstractmethod
    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Compile a call of any callable value, such as a library function in the kernel language."""

    @abc.abstractmethod
    def choose(self, condition: Operand, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """Compile `then() if condition else otherwise()`."""

    @property
    @abc.abstractmethod
    def checks_numbers(self) -> bool:
        """Whether the code being compiled raises for a number that does not fit, rather than wrapping it."""

    def keep_inline(self) -> None:
        """Keep the calls that led here in the kernel's own body, as barriers and per-item state need."""
        self.inline_demands += 1

    def need_feature(self, feature: str, purpose: str, remedy: str = "") -> None:
        """Refuse, unless the device has a feature."""
        if feature not in self.device.features:
            raise Refusal(f"{purpose} needs {feature}, which {self.device.name} lacks", remedy)

    def report(
        self,
        exception: type[BaseException] | None,
        render: Callable[..., str | BaseException],
        numbers: Sequence[Scalar],
    ) -> nodes.Report:
        """Make a site here. The host calls `render` with the numbers, as Python or NumPy scalars."""
        self.sites.append(Site(self.position, render, tuple((n.dtype, n.weak) for n in numbers), exception))
        return nodes.Report(len(self.sites) - 1, tuple(part for n in numbers for part in n.parts))

    def require(
        self,
        condition: Operand,
        exception: type[BaseException],
        message: str | Callable[..., str | BaseException],
        *numbers: Scalar,
    ) -> None:
        """Fail the work-item unless a BOOL holds. A callable message is given the numbers, on the host."""
        if condition != TRUE:
            render = message if callable(message) else lambda: message
            self.emit(nodes.Require(self.position, condition, self.report(exception, render, numbers)))
