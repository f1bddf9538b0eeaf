"""The ufuncs of `scipy.special` that a device can compute. SciPy is never imported here."""

from __future__ import annotations

import math
import sys
from types import FunctionType

import numpy as np

from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Operand
from cl_compiler._numbers.functions.ufuncs import lowering
from cl_compiler._numbers.library import bessel, reals
from cl_compiler._numbers.ufunc_loops.loops import Emitter, compute, direct, library, loop
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Lowering


def _normal_distribution(context: Context, x: Operand) -> Operand:
    tail = context.compute(Builtin.ERFC, compute(context, Op.MUL, x, -math.sqrt(0.5)))
    return compute(context, Op.MUL, tail, 0.5)


EMITTERS: dict[str, Emitter] = {
    "erf": direct(Builtin.ERF),
    "erfc": direct(Builtin.ERFC),
    "gamma": direct(Builtin.TGAMMA),
    "gammaln": direct(Builtin.LGAMMA),
    "ndtr": _normal_distribution,
    "expit": library(reals.expit),
    "logit": library(reals.logit),
    "xlogy": library(reals.xlogy),
    **{f"{kind}{n}": library(getattr(bessel, kind), n) for kind in "jyik" for n in (0, 1)},
    **{f"{kind}{n}e": library(getattr(bessel, kind), n, True) for kind in "ik" for n in (0, 1)},
}


def special_function(function: object) -> Lowering | None:
    """The meaning of a callable, if it is one of these. No table can hold them before SciPy is imported."""
    if not isinstance(function, np.ufunc | FunctionType) or (name := function.__name__) not in EMITTERS:
        return None
    public = getattr(sys.modules.get("scipy.special"), name, None)
    ufunc = getattr(public, "__wrapped__", public)  # SCIPY_ARRAY_API=1 puts a function around it.
    if not isinstance(ufunc, np.ufunc) or function not in (public, ufunc):
        return None
    loop("f", ufunc)(EMITTERS[name])
    return lowering(ufunc)
