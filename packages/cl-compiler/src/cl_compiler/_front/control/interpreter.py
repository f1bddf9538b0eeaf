"""Where the interpreter of syntax is in the source: the frame, the calls that led there, and the loops."""

from __future__ import annotations

import abc
import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from cl_compiler._errors import Refusal
from cl_compiler._front.control.outlining import Outliner
from cl_compiler._front.control.scope import Frame
from cl_compiler._ir.types import Operand, Position
from cl_compiler._typing import limits
from cl_compiler._typing.context import Context
from cl_compiler._typing.draft import KernelDraft
from cl_compiler._typing.libraries import module_of
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import PyValue, Scalar

_ON_BEHALF = ("cl_compiler._front.", "cl_compiler._library.", "cl_compiler._numbers.library.python_integers")
"""The modules whose functions, such as `sum`, work on their caller's numbers and so inherit its checks."""
_BUILTINS = ("cl_compiler._library.builtins", "cl_compiler._library.iterators")
"""Those of them that stand for Python's functions. The others stand for NumPy's, whose floats never raise."""


@dataclass(slots=True)
class Hints:
    """The types at a loop's fixed point, and the same for each loop inside it.

    An inner loop is recompiled on each attempt at an outer one. Starting from these avoids exponential time.
    """

    label: str = ""
    samples: dict[str, Scalar] = field(default_factory=dict)
    inner: list[Hints] = field(default_factory=list)
    visited: int = 0

    def next_inner(self, label: str) -> Hints:
        """The hints of the next loop inside this one."""
        if self.visited == len(self.inner) or self.inner[self.visited].label != label:
            self.inner[self.visited :] = [Hints(label)]
        self.visited += 1
        return self.inner[self.visited - 1]


class Interpreter(Context):
    """The state that the rules of syntax share. `Translator` dispatches the abstract methods to them."""

    frame: Frame
    entry: Frame

    def __init__(self, kernel: KernelDraft, meanings: Meanings, to_unroll: set[ast.For]) -> None:
        super().__init__(kernel, meanings)
        self.outliner = Outliner(self)
        self.hints = Hints()
        self.active: list[object] = []
        """The functions being compiled, outermost first."""
        self.to_unroll = to_unroll
        """The loops that an earlier attempt found to change a list."""
        self.nesting = 0
        self._copies = 1
        """How many copies of the present code the unrolled loops around it make."""
        self.last_call: ast.expr | None = None
        """The expression that is the last thing that the kernel does."""
        self.ending = False
        """Whether the next call is that expression, so that a return from it ends the work-item."""
        self._caller: Position | None = None
        self._caller_checks = False

    @abc.abstractmethod
    def evaluate(self, node: ast.expr, discard: bool = False) -> PyValue:
        """Compile an expression, and return its value. With `discard`, the value need not be usable."""

    @abc.abstractmethod
    def condition(self, node: ast.expr) -> Operand:
        """Compile an expression, and return its truth."""

    @abc.abstractmethod
    def run(self, body: Sequence[ast.stmt]) -> None:
        """Compile statements."""

    @abc.abstractmethod
    def bind(self, target: ast.expr, value: PyValue) -> None:
        """Assign a value to a target."""

    @abc.abstractmethod
    def call_from(
        self, node: ast.Call, function: PyValue, arguments: tuple[PyValue, ...], keywords: dict[str, PyValue]
    ) -> PyValue:
        """Compile a call that appears in the source."""

    @property
    def in_library(self) -> bool:
        """Whether the code being compiled is a library's rather than the user's."""
        return self.frame.in_library

    @property
    def checks_numbers(self) -> bool:
        """Whether the code being compiled raises for a number that does not fit, rather than wrapping it."""
        frame, options = self.frame, self.options
        if not frame.in_library or frame.for_user:
            return options.boundscheck or options.library
        return self._caller_checks and module_of(frame.function.object).startswith(_ON_BEHALF)

    @property
    def checks_floats(self) -> bool:
        """Whether the code being compiled raises where Python's floats do, rather than give NaN."""
        frame = self.frame
        is_pythons = not frame.in_library or frame.for_user or module_of(frame.function.object) in _BUILTINS
        return is_pythons and self.checks_numbers and not self.options.fastmath

    def point_at(self, node: ast.stmt | ast.expr | ast.pattern) -> Position | None:
        """Move the position to a node, and give the one before."""
        frame, previous = self.frame, self.position
        if frame.in_library and self._caller is not None:
            return previous
        text = frame.source.line(node.lineno)
        start, end = node.col_offset, node.end_col_offset if node.end_lineno == node.lineno else None
        if not text.isascii():
            start, end = (len(text.encode()[:column].decode(errors="ignore")) for column in (start, end))
        end = len(text.rstrip()) if end is None else end
        self.position = Position(
            frame.source.file, frame.name, node.lineno, text, start, end, self._caller, frame.in_library
        )
        return previous

    @contextmanager
    def within(self, frame: Frame) -> Iterator[None]:
        """Look names up in another frame for a while."""
        outer, self.frame = self.frame, frame
        try:
            yield
        finally:
            self.frame = outer

    @contextmanager
    def unrolling(self, count: int) -> Iterator[None]:
        """Compile `count` copies of some code, unless that passes the limit."""
        outer = self._copies
        if count * outer > limits.UNROLL:
            problem = f"this unrolls to {count * outer} iterations, and the limit is {limits.UNROLL}"
            raise Refusal(problem, "Use a plain loop.")
        self._copies = outer * max(count, 1)
        try:
            yield
        finally:
            self._copies = outer

    @contextmanager
    def calling(self, frame: Frame) -> Iterator[None]:
        """Compile the body of a function that is called at the present position."""
        outer = self.frame, self._caller, self.position, self._caller_checks
        self._caller_checks = self.checks_numbers
        self.frame, self._caller = frame, self.position
        try:
            yield
        except Refusal as refusal:
            refusal.position = refusal.position or self.position
            raise
        finally:
            self.frame, self._caller, self.position, self._caller_checks = outer
