"""Make a large helper that is called many times one IR function, so that code size stays linear."""

from __future__ import annotations

from collections.abc import Callable

from cl_compiler._errors import Refusal
from cl_compiler._front.control.junctions import PathEnded
from cl_compiler._front.control.scope import Frame
from cl_compiler._ir import nodes
from cl_compiler._ir.types import Constant, Operand, Parameter, Space, Value, next_serial
from cl_compiler._typing import aliasing, structure
from cl_compiler._typing.context import Context
from cl_compiler._typing.draft import Cost
from cl_compiler._typing.values import Array, Host, Instance, List, PyValue, Transient, as_tuple

# Inlining lets the passes prove checks and the caller's constants flow in, so it is given up late.
_BIG_TREE = 64
"""A helper over this size is inlined only once, if it calls other helpers and takes no array."""
_TOTAL = 2000
"""Any helper stops being inlined once its copies add up to this size."""


class _NeedsInlining(Exception):
    """A value that cannot cross the boundary of a function."""


def _signature(value: object) -> object:
    if isinstance(value, Transient) or (isinstance(value, Array) and value.memory.space is Space.PRIVATE):
        raise _NeedsInlining
    if isinstance(value, (List, Instance)) and value.birth is not None:
        raise _NeedsInlining
    if isinstance(value, Host):
        return id(value.object), value.path
    if isinstance(value, Value):
        return value if isinstance(value, Parameter) else value.type
    if compound := structure.split(value):
        return compound[0], tuple(map(_signature, compound[1]))
    # The repr tells 0.0 from -0.0.
    return type(value), value, repr(value)


def _is_passed(operand: Operand) -> bool:
    return not isinstance(operand, (Constant, Parameter))


def _passed(value: PyValue) -> list[Operand]:
    found: list[Operand] = []
    structure.map_operands(value, lambda operand: found.append(operand) or operand)  # type: ignore[func-returns-value]
    return [operand for operand in found if _is_passed(operand)]


def _renewed(value: PyValue) -> tuple[PyValue, tuple[Value, ...]]:
    fresh = tuple(Value(operand.type, getattr(operand, "name", "")) for operand in _passed(value))
    supply = iter(fresh)
    return structure.map_operands(
        value, lambda operand: next(supply) if _is_passed(operand) else operand
    ), fresh


class Outliner:
    """Chooses, for each call, between inlining and a function."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._made: dict[object, tuple[nodes.Function, PyValue]] = {}
        self._writes: dict[nodes.Function, list[aliasing.Event]] = {}
        self._steps: dict[nodes.Function, int] = {}
        self._inline_only: set[object] = set()
        self._helper_calls = 0

    @property
    def functions(self) -> list[nodes.Function]:
        """The functions made, callees first."""
        return [function for function, _ in self._made.values()]

    def call(self, function: Host, frame: Frame, compile_body: Callable[[], PyValue]) -> PyValue:
        """Compile a call whose arguments are the frame's variables."""
        kernel, code = self._context.kernel, function.object.__code__
        self._helper_calls += not frame.in_library
        record = kernel.inlined.get(code, Cost())
        arguments = dict(frame.variables)
        if code not in self._inline_only and (
            record.total > _TOTAL
            or (record.big_tree and not any(isinstance(v, Array) for v in arguments.values()))
        ):
            try:
                return self._call_function(function, frame, compile_body)
            except _NeedsInlining:
                frame.variables = arguments
        start, calls, demands = next_serial(), self._helper_calls, kernel.inline_demands
        result = compile_body()
        size = next_serial() - start
        if kernel.inline_demands != demands:
            self._inline_only.add(code)
        kernel.inlined[code] = Cost(record.total + size, size > _BIG_TREE and self._helper_calls > calls)
        return result

    def _call_function(self, host: Host, frame: Frame, compile_body: Callable[[], PyValue]) -> PyValue:
        context, kernel, arguments = self._context, self._context.kernel, tuple(frame.variables.values())
        key = (_signature(host), tuple(frame.variables), _signature(arguments))
        if key not in self._made:
            inner, parameters = _renewed(arguments)
            frame.variables = dict(zip(frame.variables, as_tuple(inner), strict=True))
            body: nodes.Body = []
            demands, first, steps = kernel.inline_demands, len(kernel.events), kernel.steps
            try:
                with context.inside(body):
                    result = compile_body()
                    _signature(result)
                    returned = tuple(_passed(result))
                    context.emit(nodes.Return(context.position, returned))
                if kernel.inline_demands != demands:
                    raise _NeedsInlining
            except (_NeedsInlining, PathEnded, Refusal):  # It may need what only its caller knows.
                self._inline_only.add(host.object.__code__)
                raise _NeedsInlining from None
            function = nodes.Function(frame.name, parameters, tuple(one.type for one in returned), body)
            self._made[key] = function, result
            self._writes[function] = _shared_writes(kernel.events[first:])
            self._steps[function], kernel.steps = kernel.steps - steps, steps
        function, result = self._made[key]
        kernel.spend(self._steps[function])
        kernel.events.extend(self._writes[function])
        result, values = _renewed(result)
        context.emit(nodes.Call(context.position, values, function, tuple(_passed(arguments))))
        return result


def _shared_writes(events: list[aliasing.Event]) -> list[aliasing.Event]:
    writes: dict[object, aliasing.Event] = {}
    for event in events:
        for one in _shared_writes(event.events) if isinstance(event, aliasing.Repeat) else [event]:
            if isinstance(one, aliasing.Access) and one.write and one.memory.space is not Space.PRIVATE:
                writes[one.memory] = one
            elif isinstance(one, aliasing.Synchronisation):
                writes[None] = one
    return list(writes.values())
