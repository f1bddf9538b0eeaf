"""Replace calls of the driver's functions by our formulas."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import TRUE
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Type
from cl_compiler._passes.functions import formulas
from cl_compiler._passes.functions.terms import Term, TermBuilder
from cl_core import Device

_Formula = Callable[..., Term]
_PERIODIC = (Builtin.SIN, Builtin.COS, Builtin.TAN)
_FORMULAS: dict[Op | Builtin, _Formula] = {
    **{function: partial(formulas.periodic, function) for function in _PERIODIC},
    **{function: partial(formulas.logarithm, function) for function in (Builtin.LOG, Builtin.LOG2)},
    Builtin.POW: formulas.power,
    Builtin.ERF: formulas.erf,
    Builtin.ERFC: formulas.erfc,
}


def expand_functions(kernel: nodes.KernelIR, device: Device) -> None:
    for body in kernel.bodies:
        _rewrite(TermBuilder(kernel.fast_math), body, device)


def _formula(step: nodes.Compute, device: Device) -> _Formula | None:
    type = step.result.type
    if type.lanes == 1 and not (type is Type.F32 and step.op in _PERIODIC):
        return None
    if "fma" in device.features and "fp64" in device.features:
        return _FORMULAS.get(step.op)
    return partial(formulas.drivers_periodic, step.op) if step.op in _PERIODIC else None


def _rewrite(builder: TermBuilder, body: nodes.Body, device: Device) -> None:
    for step in builder.rewriting(body):
        if isinstance(step, nodes.Compute) and (formula := _formula(step, device)):
            result = formula(*(Term(builder, operand) for operand in step.operands)).operand
            always = Constant(TRUE.type.times(result.type.lanes), True)
            builder.emit(nodes.Compute(step.position, step.result, Op.SELECT, (always, result, result)))
            continue
        for inner in walk.bodies(step):
            _rewrite(builder, inner, device)
        builder.emit(step)
