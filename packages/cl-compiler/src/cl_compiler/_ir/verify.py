"""Check that IR follows the rules in `nodes` and `operations`, so that no invalid code reaches a driver."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import (
    ACROSS_LANES,
    FITS,
    HIGH_LEVEL,
    AtomicOp,
    Builtin,
    Op,
    SubGroupOp,
    TensorOp,
)
from cl_compiler._ir.positions import describe
from cl_compiler._ir.text import render_statement
from cl_compiler._ir.types import Constant, Label, Memory, Operand, Parameter, Space, Type, Value

_BOOL = Type.BOOL
_INTEGERS = [type for type in Type if type.is_integer]
_FLOATS = [Type.F32, Type.F64]
_NUMBERS = _INTEGERS + _FLOATS
_VECTOR_LENGTHS = frozenset({1, 2, 4, 8, 16})
_CHECKED = frozenset({nodes.Require, nodes.Index, nodes.Print, nodes.Everyone})


def _uniform(operands: int, types: Iterable[Type]) -> set[tuple[Type, ...]]:
    return {(type,) * (operands + 1) for type in types}


_TWO_FLOATS = "atan2 copysign fmax fmin fmod hypot nextafter pow remainder"
_SIGNATURES: dict[Op | Builtin | SubGroupOp, set[tuple[Type, ...]]] = {
    **dict.fromkeys((Op.ADD, Op.SUB, Op.MUL, Op.DIV), _uniform(2, _NUMBERS)),
    **dict.fromkeys((Op.REM, Op.FLOOR_DIV, Op.FLOOR_MOD, Op.MIN, Op.MAX), _uniform(2, _INTEGERS)),
    **{op: {(_BOOL, Type.I64, Type.I64)} for op in FITS.values()},
    **dict.fromkeys((Op.SHL, Op.SHR), _uniform(2, _INTEGERS)),
    **dict.fromkeys((Op.AND, Op.OR, Op.XOR), _uniform(2, [*_INTEGERS, _BOOL])),
    **{op: {(_BOOL, type, type) for type in Type} for op in (Op.EQ, Op.NE)},
    **{op: {(_BOOL, type, type) for type in _NUMBERS} for op in (Op.LT, Op.LE)},
    Op.NEG: _uniform(1, _NUMBERS),
    Op.NOT: _uniform(1, [*_INTEGERS, _BOOL]),
    Op.SELECT: {(type, _BOOL, type, type) for type in Type},
    Op.CONVERT: {(result, source) for result in _NUMBERS for source in Type},
    Op.BITCAST: {(result, source) for result in _NUMBERS for source in Type if result.bits == source.bits},
    Op.PACK_HALF: {(Type.U16, type) for type in _FLOATS},
    Op.UNPACK_HALF: {(Type.F32, Type.U16)},
    **dict.fromkeys(Builtin, _uniform(1, _FLOATS)),
    **dict.fromkeys(map(Builtin, _TWO_FLOATS.split()), _uniform(2, _FLOATS)),
    Builtin.FMA: _uniform(3, _FLOATS),
    Builtin.LDEXP: {(type, type, Type.I32) for type in _FLOATS},
    Builtin.ILOGB: {(Type.I32, type) for type in _FLOATS},
    **dict.fromkeys((Builtin.CLZ, Builtin.POPCOUNT), _uniform(1, _INTEGERS)),
    Builtin.MUL_HI: _uniform(2, _INTEGERS),
    **dict.fromkeys(SubGroupOp, _uniform(0, [Type.U32])),
    **dict.fromkeys((SubGroupOp.ALL, SubGroupOp.ANY), _uniform(1, [_BOOL])),
    SubGroupOp.SHUFFLE: _uniform(2, [Type.U32]),
    SubGroupOp.BARRIER: {()},
}
"""The types that each operation accepts: the result's, then the operands'."""
_TENSOR_SIGNATURES: dict[TensorOp, tuple[list[Space], set[tuple[Type, ...]]]] = {
    TensorOp.MULTIPLY: ([], {(Type.F64,) * 14, (Type.F32,) * 4 + (Type.U32,) * 6 + (Type.F32,) * 4}),
    TensorOp.LOAD: ([Space.LOCAL], {(Type.U32,) * 4 + (Type.I64,)}),
    TensorOp.LOAD_TRANSPOSED: ([Space.LOCAL], {(Type.U32,) * 4 + (Type.I64,)}),
    TensorOp.COPY: ([Space.LOCAL, Space.GLOBAL], {(Type.I64, Type.I64, Type.I32, _BOOL)}),
    TensorOp.COMMIT: ([], {()}),
    TensorOp.WAIT: ([], {(Type.I32,)}),
    TensorOp.HIDE: ([], _uniform(1, [Type.I32, Type.I64])),
}


class InvalidIR(Exception):
    """The compiler has made IR that breaks its own rules."""


def verify(kernel: nodes.KernelIR, lowered: bool = True) -> None:
    """Raise InvalidIR unless the kernel is sound and, if `lowered`, fit for the writers."""
    signature = walk.signature(kernel)
    if len(set(signature)) != len(signature):
        raise InvalidIR(f"{kernel.name} has a parameter twice")
    if any(isinstance(entry, Parameter) and entry.type is _BOOL for entry in signature):
        raise InvalidIR(f"{kernel.name} has a BOOL parameter")
    earlier: set[nodes.Function] = set()
    for function in kernel.functions:
        _Verifier(signature, earlier, function, lowered).body(function.body, function.arguments)
        earlier.add(function)
    _Verifier(signature, earlier, None, lowered).body(kernel.body)


def _types(operands: Iterable[Operand]) -> tuple[Type, ...]:
    return tuple([operand.type for operand in operands])


def _fail(statement: nodes.Statement, problem: str) -> InvalidIR:
    remedy = "This is a bug in cl-compiler, not in your kernel. Please report it."
    return InvalidIR(describe(f"`{render_statement(statement)}` {problem}", statement.position, remedy))


def _moves_lanes(step: nodes.Compute) -> bool:
    """Whether an operation that does not work lane by lane is well-formed."""
    result, given = step.result.type, _types(step.operands)
    if step.op is Op.PACK:
        return result.lanes > 1 and set(given) == {result.element} and len(given) in (1, result.lanes)
    if given[0].lanes == 1 or given[0].element is not result.element:
        return False
    if step.op is Op.ANY:
        return result is _BOOL and len(given) == 1
    sources = 1 if step.op is Op.LANE else 2
    places = range(sources * given[0].lanes)
    return (
        given == (given[0],) * sources + (Type.I32,) * result.lanes
        and (result.lanes == 1) == (step.op is Op.LANE)
        and all(type(place) is Constant and place.value in places for place in step.operands[sources:])
    )


class _Verifier:
    """Checks one function. Each method named after a statement says whether its types and names are right."""

    def __init__(
        self,
        signature: list[Memory | Parameter],
        callees: set[nodes.Function],
        function: nodes.Function | None,
        lowered: bool,
    ) -> None:
        self.visible: set[object] = set(signature)
        self.defined: set[object] = set(signature)
        self.labels: dict[Label, type[nodes.Statement]] = {}
        self.callees = callees
        self.function = function
        self.lowered = lowered

    def body(self, body: nodes.Body, given: tuple[Value, ...] = ()) -> None:
        visible, defined = self.visible, self.defined
        own = list(given)
        visible.update(given)
        for statement in body:
            kind = type(statement)
            for operand in walk.OPERANDS[kind](statement):
                if type(operand) is Constant:
                    fits = operand.type.lowest <= operand.value <= operand.type.highest
                    if not (fits or operand.type.is_float):
                        raise _fail(statement, "has a constant outside its type")
                elif operand not in visible:
                    raise _fail(statement, f"uses {operand!r}, which is not visible there")
            if kind is not nodes.Compute:
                if self.lowered and kind in _CHECKED:
                    raise _fail(statement, "was not lowered")
                if kind in walk.JUMPS and statement is not body[-1]:
                    raise _fail(statement, "is not the last statement of its body")
            if not _RULES[kind](self, statement):
                raise _fail(statement, f"is ill-formed (operands: {_types(walk.operands(statement))})")
            for result in walk.RESULTS[kind](statement):
                if result in defined:
                    raise _fail(statement, "defines a value again")
                defined.add(result)
                visible.add(result)
                own.append(result)
        visible.difference_update(own)

    def compute(self, step: nodes.Compute) -> bool:
        if self.lowered and step.op in HIGH_LEVEL:
            raise _fail(step, "was not lowered")
        operands = step.operands
        if step.op in ACROSS_LANES:
            return _moves_lanes(step)
        if (lanes := step.result.type.lanes) > 1:
            types = step.result.type, *_types(operands)
            elements = tuple(type.element for type in types)
            return all(type.lanes == lanes for type in types) and elements in _SIGNATURES[step.op]
        if len(operands) == 2:
            return (step.result.type, operands[0].type, operands[1].type) in _SIGNATURES[step.op]
        return (step.result.type, *_types(operands)) in _SIGNATURES[step.op]

    def access(self, step: nodes.Load | nodes.Store | nodes.Atomic, moved: tuple[Operand, ...]) -> bool:
        memory = step.memory
        declared = memory.length is not None and memory.space is not Space.GLOBAL
        if not declared and memory not in self.visible:
            raise _fail(step, "uses a memory that is neither declared nor a parameter")
        return (
            step.index.type is Type.I64
            and len(moved) in _VECTOR_LENGTHS
            and _BOOL not in (memory.element, moved[0].type.element)
            and (len(moved) == 1 or set(_types(moved)) == {moved[0].type.element})
        )

    def atomic(self, step: nodes.Atomic) -> bool:
        type = step.result.type
        return (
            self.access(step, (step.result,))
            and step.memory.space is not Space.PRIVATE
            and type.bits >= 32
            and (type.is_integer or step.op is AtomicOp.ADD)
            and _types(step.operands) == (type,) * (2 if step.op is AtomicOp.COMPARE_EXCHANGE else 1)
        )

    def tensor(self, step: nodes.Tensor) -> bool:
        spaces, signatures = _TENSOR_SIGNATURES[step.op]
        types = _types((*step.results, *step.operands))
        return [memory.space for memory in step.memories] == spaces and types in signatures

    def branch(self, step: nodes.If) -> bool:
        self.body(step.then)
        self.body(step.otherwise)
        return step.condition.type is _BOOL

    def labelled(self, step: nodes.Loop | nodes.For | nodes.Block, given: tuple[Value, ...] = ()) -> bool:
        if not self.defined.isdisjoint((step.label, *given)):
            raise _fail(step, "defines a label or counter again")
        self.defined.update((step.label, *given))
        self.labels[step.label] = type(step)
        self.body(step.body, given)
        del self.labels[step.label]
        return True

    def counted(self, step: nodes.For) -> bool:
        type = step.counter.type
        if isinstance(step.step, Constant) and (not step.step.value or step.step.value * step.direction < 0):
            return False
        return (
            type.is_signed
            and _types((step.start, step.stop, step.step)) == (type,) * 3
            and self.labelled(step, (step.counter,))
        )

    def call(self, step: nodes.Call) -> bool:
        results = tuple(step.function.results)
        pending = step.function.can_stop and not self.lowered  # Calls gain the last result in a later pass.
        return (
            step.function in self.callees
            and _types(step.arguments) == _types(step.function.arguments)
            and _types(step.results) in (results, results[:-1] if pending else results)
        )

    def leave(self, step: nodes.Return) -> bool:
        return _types(step.values) == (() if self.function is None else tuple(self.function.results))

    def everyone(self, step: nodes.Everyone) -> bool:
        outer, self.labels = self.labels, {}
        self.body(step.body, (step.live,))
        self.labels = outer
        return step.live.type is _BOOL


_RULES: dict[type[nodes.Statement], Callable[[_Verifier, Any], bool]] = {
    nodes.Compute: _Verifier.compute,
    nodes.Query: lambda _, step: step.result.type is Type.I64 and 0 <= step.axis < 3,
    nodes.Read: lambda _, step: step.result.type is step.variable.type,
    nodes.Assign: lambda _, step: step.value.type is step.variable.type,
    nodes.Load: lambda verifier, step: verifier.access(step, step.results),
    nodes.Store: lambda verifier, step: verifier.access(step, step.values),
    nodes.Atomic: _Verifier.atomic,
    nodes.Barrier: lambda verifier, _: verifier.function is None,
    nodes.SubGroup: lambda _, step: _types((*walk.results(step), *step.operands)) in _SIGNATURES[step.op],
    nodes.Tensor: _Verifier.tensor,
    nodes.If: _Verifier.branch,
    nodes.Loop: _Verifier.labelled,
    nodes.For: _Verifier.counted,
    nodes.Block: _Verifier.labelled,
    nodes.Break: lambda verifier, step: step.label in verifier.labels,
    nodes.Continue: lambda verifier, step: verifier.labels.get(step.label) in (nodes.Loop, nodes.For),
    nodes.Call: _Verifier.call,
    nodes.Return: _Verifier.leave,
    nodes.Require: lambda _, step: step.condition.type is _BOOL,
    nodes.Index: lambda _, step: _types((step.result, step.index, step.extent)) == (Type.I64,) * 3,
    nodes.Print: lambda _, step: True,
    nodes.Everyone: _Verifier.everyone,
}
