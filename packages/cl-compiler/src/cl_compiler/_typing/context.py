"""What a lowering is given: the kernel to write into, and the ways to call, branch and fail."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from cl_compiler._errors import Refusal
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import TRUE, Builder
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Operand, Type, Value
from cl_compiler._typing import aliasing
from cl_compiler._typing.branching import Branching
from cl_compiler._typing.draft import KernelDraft, Site
from cl_compiler._typing.importer import Importer, OtherDevice
from cl_compiler._typing.inputs import ArgumentError
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import PyValue, Scalar

_T = TypeVar("_T")


class Context(Builder, abc.ABC):
    """Writes IR into a kernel. The abstract methods call back into the interpreter of syntax."""

    def __init__(self, kernel: KernelDraft, meanings: Meanings) -> None:
        super().__init__()
        self.kernel, self.meanings = kernel, meanings
        self.device, self.options, self.rank = kernel.device, kernel.options, kernel.rank
        self.weak_float, self.weak_complex = kernel.weak_float, kernel.weak_complex
        self.importer = Importer(kernel, self, lambda: self.in_library)
        self.branching = Branching()
        self.call_chain: list[object] = []
        """Identifies each call in the source that led here."""

    @abc.abstractmethod
    def call(self, function: PyValue, /, *arguments: PyValue, **keywords: PyValue) -> PyValue:
        """Compile a call of any callable value."""

    @abc.abstractmethod
    def attribute(self, value: PyValue, name: str) -> PyValue:
        """Compile `value.name`."""

    @abc.abstractmethod
    def choose(
        self, condition: Operand, then: Callable[[], PyValue], otherwise: Callable[[], PyValue]
    ) -> PyValue:
        """Compile `then() if condition else otherwise()`."""

    @abc.abstractmethod
    def everyone(self, function: PyValue, *arguments: PyValue) -> PyValue:
        """Compile `function(live, *arguments)` so that stopped work-items run it too, with `live` false."""

    @property
    @abc.abstractmethod
    def in_library(self) -> bool:
        """Whether the code being compiled is a library's rather than the user's."""

    @property
    @abc.abstractmethod
    def checks_numbers(self) -> bool:
        """Whether the code being compiled raises for a number that does not fit, rather than wrapping it."""

    @property
    @abc.abstractmethod
    def checks_floats(self) -> bool:
        """Whether the code being compiled raises where Python's floats do, rather than give NaN."""

    def emit(self, statement: nodes.Statement) -> None:
        if isinstance(statement, (nodes.Barrier, nodes.SubGroup, nodes.Everyone)):
            self.kernel.keep_inline()
            self.kernel.cooperative = True
        if isinstance(statement, (nodes.Barrier, nodes.SubGroup, nodes.Atomic)):
            self.kernel.events.append(aliasing.Synchronisation(self.position))
        self.body.append(statement)

    def compute(
        self, op: Op | Builtin, *operands: Operand, type: Type | None = None, exact: bool = False
    ) -> Operand:
        """Apply an operation, and note its formula if the host could compute it too."""
        result = super().compute(op, *operands, type=type, exact=exact)
        if isinstance(result, Value) and result not in operands:
            self.kernel.formulas.note(result, op, operands)
            if not operands[-1].type.is_float:
                self.kernel.definitions[result] = op, operands
        return result

    def on_host(self, function: Callable[..., _T], /, *arguments: Any, **keywords: Any) -> _T:
        """Call a function at compile time. An exception that it raises becomes a compile error."""
        try:
            return function(*arguments, **keywords)
        except (Refusal, ArgumentError, OtherDevice, RecursionError):
            raise
        except Exception as error:
            raise Refusal(f"{type(error).__name__}: {error}") from None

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
        """Add a report site at the present position. The host calls `render` with the numbers."""
        kinds = tuple((n.dtype, n.weak) for n in numbers)
        self.kernel.sites.append(Site(self.position, render, kinds, exception))
        return nodes.Report(len(self.kernel.sites) - 1, tuple(part for n in numbers for part in n.parts))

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
