"""The state of one compilation, and the dispatch from syntax to the rules that compile it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cl_compiler._errors import Refusal
from cl_compiler._front.control import flow
from cl_compiler._front.control.outlining import Cost, Outliner
from cl_compiler._front.control.scope import Frame
from cl_compiler._front.objects import attributes, mutation
from cl_compiler._front.syntax import calls, expressions, statements
from cl_compiler._ir import nodes
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Memory, Operand, Position, Type, Value
from cl_compiler._typing import aliasing, limits
from cl_compiler._typing.context import Context, Options
from cl_compiler._typing.formulas import Formulas
from cl_compiler._typing.inputs import ArgumentError, Importer, OtherDevice, Seed
from cl_compiler._typing.values import Array, Host, Unusable, weak_boolean
from cl_core import Device

_ON_BEHALF = ("cl_compiler._front.", "cl_compiler._library.", "cl_compiler._numbers.library.python_integers")
"""The modules whose functions, such as `sum`, work on their caller's numbers and so have its checks."""


class Translator(Context):
    """Compiles one kernel, by running its syntax on values that stand for the real ones."""

    frame: Frame
    entry: Frame

    def __init__(self, device: Device, options: Options, rank: int, to_unroll: set[ast.For]) -> None:
        super().__init__(device, options, rank)
        self.importer = Importer(self)
        self.outliner = Outliner(self)
        self.formulas = Formulas()
        self.hints = flow.Hints()
        self.arguments: list[Host] = []
        self.events: list[aliasing.Event] = []
        self.access: dict[Memory, str] = {}
        """What the kernel may do to each global memory: "r", "w", "rw", or "" for a read-only view."""
        self.bounded: set[Operand] = set()
        """The lengths that constants in the source limit."""
        self.local_memories: dict[object, Memory] = {}
        self.local_arrays: set[Array] = set()
        """What each call of `local_array` gave. Those of one call site share a memory."""
        self.inlined: dict[object, Cost] = {}
        self.active: list[object] = []
        """The functions being compiled."""
        self.call_chain: list[ast.Call] = []
        self.cooperative = False
        """Whether the items of a group work together, so that a launch cannot be padded."""
        self.paths = mutation.Paths()
        self.to_unroll = to_unroll
        """The loops that an earlier attempt found to change a list."""
        self.nesting = 0
        self.unrolled = 1
        self.last_call: ast.expr | None = None
        """The expression that is the last thing that the kernel does."""
        self.ending = False
        self._caller: Position | None = None
        self._caller_checks = False
        self.steps = 0

    @property
    def checks_numbers(self) -> bool:
        """Whether the code being compiled raises for a number that does not fit, rather than wrapping it."""
        frame, options = self.frame, self.options
        if not frame.internal:
            return options.boundscheck or options.library
        module: str = frame.function.object.__globals__["__name__"]
        return self._caller_checks and module.startswith(_ON_BEHALF)

    def choose(self, condition: Operand, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """Compile `then() if condition else otherwise()`."""
        return flow.branch(self, condition, then, otherwise)

    def emit(self, statement: nodes.Statement) -> None:
        """Append a statement."""
        if isinstance(statement, (nodes.Barrier, nodes.SubGroup, nodes.Everyone)):
            self.keep_inline()
            self.cooperative = True
        self.body.append(statement)

    def compute(
        self, op: Op | Builtin, *operands: Operand, type: Type | None = None, exact: bool = False
    ) -> Operand:
        """Apply an operation, and note its formula if it has one."""
        result = super().compute(op, *operands, type=type, exact=exact)
        if isinstance(result, Value) and result not in operands:
            self.formulas.note(result, op, operands)
        return result

    def point_at(self, node: ast.stmt | ast.expr | ast.pattern) -> Position | None:
        """Move the position to a node, and give the one before."""
        frame, previous = self.frame, self.position
        if frame.internal and self._caller is not None:
            return previous
        text = frame.source.line(node.lineno)
        start, end = node.col_offset, node.end_col_offset if node.end_lineno == node.lineno else None
        if not text.isascii():
            start, end = (len(text.encode()[:column].decode(errors="ignore")) for column in (start, end))
        end = len(text.rstrip()) if end is None else end
        self.position = Position(
            frame.source.file, frame.name, node.lineno, text, start, end, self._caller, frame.internal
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

    def evaluate(self, node: ast.expr, discard: bool = False) -> Any:
        """The value of an expression."""
        if type(node) is ast.Constant:
            return node.value
        if type(node) is ast.Name:
            value = self.frame.variables.get(node.id, self)
            if value is not self and type(value) is not Unusable:
                return value
        outer = self.point_at(node)
        rule = expressions.RULES.get(type(node))
        if rule is None:
            raise statements.unsupported(node)
        self.steps += 1
        value = rule(self, node)
        if type(value) is Unusable and not discard:
            raise Refusal(value.problem, value.remedy)
        self.position = outer
        return value

    def condition(self, node: ast.expr) -> Operand:
        """The truth of an expression."""
        return expressions.condition(self, node)

    def run(self, body: Sequence[ast.stmt]) -> None:
        """Compile statements."""
        outer = self.position
        for statement in body:
            self.point_at(statement)
            rule = statements.RULES.get(type(statement))
            if rule is None:
                raise statements.unsupported(statement)
            self.spend(1)
            rule(self, statement)
        self.position = outer

    def spend(self, steps: int) -> None:
        """Count operations towards the limit. Drivers inline every function, so each call counts in full."""
        self.steps += steps
        if self.steps > limits.OPERATIONS:
            problem = (
                f"the kernel has over {limits.OPERATIONS} operations once helpers and loops are expanded"
            )
            raise Refusal(problem, "Use loops in place of unrolling and repeated calls, or split the kernel.")

    def bind(self, target: ast.expr, value: Any) -> None:
        """Assign a value to a target."""
        statements.bind(self, target, value)

    def attribute(self, value: Any, name: str) -> Any:
        """`value.name`."""
        return attributes.get(self, value, name)

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Compile a call of any callable value."""
        self.ending = False
        result = calls.call(self, function, arguments, keywords)
        if type(result) is Unusable:
            raise Refusal(result.problem, result.remedy)
        return result

    def call_from(
        self, node: ast.Call, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """Compile a call that the source spells out."""
        self.ending = node is self.last_call and self.frame.returns is None
        self.call_chain.append(node)
        try:
            return calls.call(self, function, arguments, keywords)
        finally:
            self.call_chain.pop()

    def everyone(self, function: Any, *arguments: Any) -> Any:
        """Compile `function(live, *arguments)` so that stopped work-items run it too."""
        statement = nodes.Everyone(self.position, Value(Type.BOOL, "live"), [])
        junction = flow.Junction(self.frame, ())
        junction.follow(
            self, statement.body, lambda: self.call(function, weak_boolean(statement.live), *arguments)
        )
        self.emit(statement)
        return junction.merge(self)

    def launch_seed(self) -> Operand:
        """A U64 that differs for every launch."""
        return self.importer.parameter(Seed(), Type.U64, "launch_seed")

    def on_host(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Call a function now. What it raises is a mistake in the kernel."""
        try:
            return function(*arguments, **keywords)
        except (Refusal, ArgumentError, OtherDevice, RecursionError):
            raise
        except Exception as error:
            raise Refusal(f"{type(error).__name__}: {error}") from None
