"""Python's operators: NumPy's ufuncs if an operand is typed, and Python's own meaning if none is."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._ir.builder import FALSE, TRUE
from cl_compiler._ir.operations import Op
from cl_compiler._numbers.functions.casts import to_int
from cl_compiler._numbers.functions.float_checks import check_divisor, check_function
from cl_compiler._numbers.functions.ufuncs import apply, fold
from cl_compiler._numbers.library import integers, python_complexes
from cl_compiler._numbers.scalars.conversion import as_index, convert, parts_as, refuse_complex, truth
from cl_compiler._numbers.scalars.kinds import FLOAT32, UINT64, check_promotion, kind_name, kind_of
from cl_compiler._numbers.scalars.mixing import by_class, is_python, meet, mixed_of, operands_as, python_if
from cl_compiler._numbers.ufunc_loops import overflow
from cl_compiler._numbers.ufunc_loops.comparisons import RELATIONS, compare_exactly
from cl_compiler._numbers.ufunc_loops.loops import LOOPS, compute, library
from cl_compiler._numbers.ufunc_loops.powers import python_power
from cl_compiler._typing import structure
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import BOOL, INT64, Mixed, Scalar, weak_integer

meanings = Meanings(numeric=True)

OPERATORS: dict[Callable[..., Any], tuple[str, np.ufunc]] = {
    operator.add: ("+", np.add),
    operator.sub: ("-", np.subtract),
    operator.mul: ("*", np.multiply),
    operator.truediv: ("/", np.divide),
    operator.floordiv: ("//", np.floor_divide),
    operator.mod: ("%", np.remainder),
    operator.pow: ("**", np.power),
    operator.lshift: ("<<", np.left_shift),
    operator.rshift: (">>", np.right_shift),
    operator.and_: ("&", np.bitwise_and),
    operator.or_: ("|", np.bitwise_or),
    operator.xor: ("^", np.bitwise_xor),
    operator.eq: ("==", np.equal),
    operator.ne: ("!=", np.not_equal),
    operator.lt: ("<", np.less),
    operator.le: ("<=", np.less_equal),
    operator.gt: (">", np.greater),
    operator.ge: (">=", np.greater_equal),
    operator.neg: ("-", np.negative),
    operator.pos: ("+", np.positive),
    operator.invert: ("~", np.invert),
    operator.inv: ("~", np.invert),
    operator.abs: ("abs()", np.absolute),
    abs: ("abs()", np.absolute),
    divmod: ("divmod()", np.divmod),
}

_BITWISE = frozenset({np.bitwise_and, np.bitwise_or, np.bitwise_xor})
_DIVISIONS = {
    np.divide: "division by zero",
    np.floor_divide: "integer division or modulo by zero",
    np.divmod: "integer division or modulo by zero",
    np.remainder: "integer modulo by zero",
}
_LARGEST_CONSTANT_BITS = 1 << 16


def operate(context: Context, function: Callable[..., Any], *numbers: Any) -> Any:
    """Apply one of OPERATORS."""
    ufunc = OPERATORS[function][1]
    if len(numbers) != ufunc.nin:
        raise Refusal(f"{function.__name__}() takes {ufunc.nin} operands, not {len(numbers)}")
    if ufunc not in RELATIONS and (place := _deciding_place(context, numbers)) is not None:
        return _on_mixed(context, function, numbers, place)
    result = _operate(context, function, numbers)
    return _as_pythons(context, function, numbers, result) if context.checks_floats else result


def _as_pythons(context: Context, function: Callable[..., Any], numbers: tuple[Any, ...], result: Any) -> Any:
    """Check an operation on floats, and mark its result, on the paths where all its operands are Python's."""
    results = result if isinstance(result, tuple) else (result,)
    first = results[0]
    if type(first) is not Scalar or all(kind_of(context, number)[0].kind in "biu" for number in numbers):
        return result
    flag = functools.reduce(
        functools.partial(context.compute, Op.AND), [is_python(context, n) for n in numbers]
    )
    if flag == FALSE:
        if any(kind_of(context, n)[0] == FLOAT32 and is_python(context, n) == FALSE for n in numbers):
            context.kernel.numpy_results.add(first.operand)
        return result
    if first.dtype == BOOL:
        return weaken(first) if flag == TRUE else first
    ufunc = OPERATORS[function][1]
    if ufunc in _DIVISIONS:
        check_divisor(context, function, convert(context, numbers[1], first.dtype), flag)
    elif ufunc is np.power:
        check_function(context, function, [convert(context, n, first.dtype) for n in numbers], first, flag)
    elif ufunc is np.absolute and kind_of(context, numbers[0])[0].kind == "c":
        check_function(context, abs, numbers, first, flag)
    marked = tuple(python_if(each, flag) for each in results)
    return marked if isinstance(result, tuple) else marked[0]


def _operate(context: Context, function: Callable[..., Any], numbers: tuple[Any, ...]) -> Any:
    symbol, ufunc = OPERATORS[function]
    letters = ""
    for number in numbers:
        dtype, weak = kind_of(context, number)
        if not weak:
            return apply(context, ufunc, *numbers)
        letters += dtype.kind
    _refuse_huge_constant(ufunc, numbers)
    if (folded := fold(function, numbers)) is not None:
        return folded
    if "c" in letters:
        letter, dtype = "c", context.weak_complex
    elif ufunc in RELATIONS:
        return compare_exactly(context, ufunc, *numbers, weak=True)
    elif "f" in letters:
        letter, dtype = "f", context.weak_float
    elif letters == "bb" and ufunc in _BITWISE:
        letter, dtype = "b", BOOL
    else:
        return _on_integers(context, ufunc, numbers)
    if letter not in LOOPS[ufunc] or (ufunc in RELATIONS and symbol not in ("==", "!=")):
        names = " and ".join(kind_name(kind_of(context, number)) for number in numbers)
        raise Refusal(f"Python has no {symbol} for {names}")
    if letter == "c" and ufunc.nin == 2 and sys.version_info >= (3, 14):
        left, right = (each == "c" for each in letters)
        if special := python_complexes.OPERATIONS.get((ufunc, left, right)):
            first, second = (parts_as(context, number, dtype) for number in numbers)
            return Scalar(dtype, library(special)(context, *first[: 1 + left], *second[: 1 + right]), True)
    typed = [Scalar(dtype, parts_as(context, number, dtype)) for number in numbers]
    return weaken(apply(context, ufunc, *typed))


def _deciding_place(context: Context, numbers: tuple[Any, ...]) -> int | None:
    """The index of a mixed operand, if the other operands are Python ints, so that its class matters."""
    places = [place for place, number in enumerate(numbers) if mixed_of(number)]
    others = (kind_of(context, number) for number in numbers if not mixed_of(number))
    return places[0] if places and all(kind in ((INT64, True), (BOOL, True)) for kind in others) else None


def _on_mixed(context: Context, function: Callable[..., Any], numbers: tuple[Any, ...], place: int) -> Any:
    number = numbers[place]
    mixed, before, after = number.mixed, numbers[:place], numbers[place + 1 :]
    _refuse_huge_constant(OPERATORS[function][1], constants := (*before, mixed.constant, *after))
    known = None if mixed.constant is None else fold(function, constants)
    if type(known) is int and np.iinfo(mixed.dtype).min <= known <= min(np.iinfo(mixed.dtype).max, 2**62):
        # The Python int is a known constant, and both classes give the same result for it.
        result = operate(context, function, *before, convert(context, number, mixed.dtype), *after)
        return Scalar(result.dtype, result.parts, False, Mixed(result.dtype, mixed.is_python, known))
    return by_class(context, numbers, place, functools.partial(operate, context, function))


def weaken(result: Any) -> Any:
    """A Scalar of a default dtype, or a tuple of them, as Python's numbers."""
    if isinstance(result, tuple):
        return tuple(map(weaken, result))
    return Scalar(result.dtype, result.parts, True)


def _refuse_huge_constant(ufunc: np.ufunc, numbers: tuple[Any, ...]) -> None:
    if (ufunc is np.power or ufunc is np.left_shift) and all(isinstance(each, int) for each in numbers):
        base, count = numbers
        bits = count * (base.bit_length() - 1) if ufunc is np.power else count * bool(base)
        if count > 0 and bits > _LARGEST_CONSTANT_BITS:
            raise Refusal(
                f"this constant has more than {_LARGEST_CONSTANT_BITS} bits",
                "A Python int has 64 bits in a kernel.",
            )


def _on_integers(context: Context, ufunc: np.ufunc, numbers: tuple[Any, ...]) -> Any:
    last = numbers[-1]
    if ufunc is np.divide or (ufunc is np.power and isinstance(last, int) and last < 0):
        divisor = last if ufunc is np.divide else numbers[0]
        message = _DIVISIONS.get(ufunc, "zero cannot be raised to a negative power")
        context.require(truth(context, divisor), ZeroDivisionError, message)
        return weaken(
            apply(context, ufunc, *(convert(context, each, context.weak_float) for each in numbers))
        )
    operands = [parts_as(context, number, INT64)[0] for number in numbers]
    if ufunc is np.power:
        return weak_integer(python_power(context, *operands))
    if ufunc in _DIVISIONS:
        context.require(truth(context, last), ZeroDivisionError, _DIVISIONS[ufunc])
    elif ufunc is np.left_shift or ufunc is np.right_shift:
        context.require(compute(context, Op.LE, 0, operands[1]), ValueError, "negative shift count")
    result = overflow.apply(context, ufunc, *operands)
    if not isinstance(result, tuple):
        return weak_integer(result)
    return tuple(map(weak_integer, result)) if ufunc.nout > 1 else weak_integer(result[0])


def _register(function: Callable[..., Any]) -> None:
    meanings.lowers(function, elementwise=True)(
        lambda context, *numbers: operate(context, function, *numbers)
    )


for _function in OPERATORS:
    _register(_function)


@meanings.lowers(pow, elementwise=True)
def _pow(context: Context, base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operate(context, operator.pow, base, exp)
    numbers = (base, exp, mod)
    if any(kind_of(context, number) not in ((INT64, True), (BOOL, True)) for number in numbers):
        raise Refusal("pow() with a modulus takes only Python ints", "Convert each argument with int().")
    if (folded := fold(pow, numbers)) is not None:
        return folded
    return context.call(integers.modular_power, *(convert(context, each, INT64, True) for each in numbers))


@meanings.lowers(operator.index)
def index(context: Context, number: Any) -> Any:
    """`operator.index`: an integer of any type as a Python int."""
    as_index(context, number)
    return to_int(context, number)


def extreme(context: Context, name: str, first: Any, second: Any) -> Any:
    """Python's "min" or "max" of two numbers: the first, unless the second beats it."""
    kinds = kind_of(context, first), kind_of(context, second)
    for number in (first, second):
        refuse_complex(context, number, f"{name}()")
    beats = operator.lt if name == "min" else operator.gt
    if Scalar not in (type(first), type(second)):
        return second if operate(context, beats, second, first) else first
    sample = meet(context, (first, second))
    dtype, weak, mixed = sample.dtype, sample.weak, sample.mixed
    check_promotion(context, f"{name}()", kinds, dtype)
    op = Op.MIN if name == "min" else Op.MAX
    # A run-time Python int may not fit the other's type, so they are compared before it is narrowed.
    has_int = any(type(each) is Scalar and each.weak and each.dtype == INT64 for each in (first, second))
    if has_int and dtype == UINT64:
        condition = truth(context, operate(context, beats, second, first))
        return context.choose(condition, lambda: second, lambda: first)
    if dtype.kind not in "iu":
        condition = truth(context, operate(context, beats, second, first))
        choices = zip(operands_as(context, second, sample), operands_as(context, first, sample), strict=True)
        return structure.rebuild(sample, [context.compute(Op.SELECT, condition, *pair) for pair in choices])
    if mixed is None:
        common = INT64 if has_int else dtype
        chosen = context.compute(op, *parts_as(context, first, common), *parts_as(context, second, common))
        return convert(context, Scalar(common, (chosen,)), dtype, weak)
    (left, left_is_int), (right, right_is_int) = (operands_as(context, n, sample) for n in (first, second))
    chosen = context.compute(op, left, right)
    is_int = context.compute(Op.SELECT, context.compute(Op.EQ, chosen, left), left_is_int, right_is_int)
    return structure.rebuild(sample, [chosen, is_int])
