"""Replace calls of the driver's functions by our formulas."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import TRUE
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Type
from cl_compiler._passes.functions import exact_results, formulas, mesa_library
from cl_compiler._passes.functions.terms import Term, TermBuilder
from cl_compiler._passes.tuning import vector_bits
from cl_core import Device
from cl_core.extend import quirks

_Formula = Callable[..., Term]
_Choice = Callable[[nodes.Compute], _Formula | None]
_PERIODIC = (Builtin.SIN, Builtin.COS, Builtin.TAN)
_FORMULAS: dict[Op | Builtin, _Formula] = {
    **{function: partial(formulas.periodic, function) for function in _PERIODIC},
    **{function: partial(formulas.logarithm, function) for function in (Builtin.LOG, Builtin.LOG2)},
    Builtin.POW: formulas.power,
    Builtin.ERF: formulas.erf,
    Builtin.ERFC: formulas.erfc,
}
# PoCL has other code for these at each width, so a result would depend on whether its kernel is vectorised.
_ROUNDED_BY_WIDTH = frozenset(
    {Builtin.EXP, Builtin.EXP2, Builtin.SINH, Builtin.COSH}
    | {Builtin.ASIN, Builtin.ACOS, Builtin.ATAN, Builtin.ATAN2}
)


def expand_functions(kernel: nodes.KernelIR, device: Device) -> None:
    """Write out the functions that are slow in PoCL's library, and give others one result at any width."""
    _expand(kernel, partial(_formula, device=device))
    _expand(kernel, partial(_in_a_whole_register, bits=vector_bits(device)))


def correct_functions(kernel: nodes.KernelIR, device: Device) -> None:
    """Make the results exact that a float can hold. The libraries of CPU drivers need little of this."""

    def choose(step: nodes.Compute) -> _Formula | None:
        if quirks(device).has_rough_library and step.op in mesa_library.REPLACED:
            return mesa_library.REPLACED[step.op]
        if device.type == "cpu" and step.op is not Builtin.TGAMMA:
            is_double_power = step.op is Builtin.POW and step.result.type.element is Type.F64
            return exact_results.power if is_double_power and quirks(device).misses_exact_powers else None
        return exact_results.CORRECTED.get(step.op)

    if not kernel.fast_math:
        _expand(kernel, choose)


def _expand(kernel: nodes.KernelIR, choose: _Choice) -> None:
    for body in kernel.bodies:
        _rewrite(TermBuilder(kernel.fast_math), body, choose)


def _formula(step: nodes.Compute, device: Device) -> _Formula | None:
    if "fma" in device.features and "fp64" in device.features:
        return _FORMULAS.get(step.op)
    return partial(formulas.drivers_periodic, step.op) if step.op in _PERIODIC else None


def _in_a_whole_register(step: nodes.Compute, bits: int) -> _Formula | None:
    type = step.result.type
    if step.op not in _ROUNDED_BY_WIDTH or type.lanes * type.bits >= bits:
        return None

    def widened(*operands: Term) -> Term:
        first, *others = [operand.resized(bits // type.bits) for operand in operands]
        return first.apply(step.op, *others).resized(type.lanes)

    return widened


def _rewrite(builder: TermBuilder, body: nodes.Body, choose: _Choice) -> None:
    for step in builder.rewriting(body):
        if isinstance(step, nodes.Compute) and (formula := choose(step)):
            result = formula(*(Term(builder, operand) for operand in step.operands)).operand
            always = Constant(TRUE.type.times(result.type.lanes), True)
            builder.emit(nodes.Compute(step.position, step.result, Op.SELECT, (always, result, result)))
            continue
        for inner in walk.bodies(step):
            _rewrite(builder, inner, choose)
        builder.emit(step)
