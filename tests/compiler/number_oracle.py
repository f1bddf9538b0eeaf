"""Evaluate many expressions of `x` and `y` in one kernel, and compare them with CPython's results."""

import cmath
import collections
import functools
import itertools
import linecache
import math
import operator
import warnings
from typing import NamedTuple

import numpy as np

import cl_compiler as clc
import cl_core as cl

SIGNED = (np.int8, np.int16, np.int32, np.int64)
UNSIGNED = (np.uint8, np.uint16, np.uint32, np.uint64)
INTEGERS = (*SIGNED, *UNSIGNED)
FLOATS = (np.float16, np.float32, np.float64)
COMPLEXES = (np.complex64, np.complex128)
TYPED = (np.bool_, *INTEGERS, *FLOATS, *COMPLEXES)
WEAK = (bool, int, float, complex)
CLASSES = (*TYPED, *WEAK)
DOUBLE = (np.float64, np.complex128, float, complex)

NAMESPACE = {"np": np, "math": math, "cmath": cmath, "clc": clc, "operator": operator}

_EDGES = 24
_ROWS = 640
_BATCH = 150
_serial = itertools.count()


class Case(NamedTuple):
    """An expression, and the classes of `x` and, if it has one, of `y`."""

    expression: str
    classes: tuple
    ulps: int = 0
    oracle: str = ""
    """What CPython evaluates, if a documented difference makes that another expression."""
    domain: str = "True"
    """Which operands to try. Those for which CPython raises are left out too."""
    signed_zero: str = "True"
    """The operands for which the sign of a zero, and of an infinity beside a NaN, is specified."""
    by_modulus: bool = False
    """Whether the error of each part of a complex result is relative to the whole."""

    def __str__(self):
        return f"{self.expression} of {', '.join(map(_spell, self.classes))}"


def _spell(cls):
    return cls.__name__ if cls in WEAK else f"np.{cls.__name__}"


def _edges(dtype):
    if dtype.kind == "b":
        return np.resize([False, True], _EDGES)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 1, 0.5, 2, 0.1, 3, 2.5, 90, info.tiny, info.max, math.inf]
        return np.array([*sizes, *(-float(size) for size in sizes), math.nan, 2.0 ** (info.nmant + 1)], dtype)
    info = np.iinfo(dtype)
    low, high, bits = info.min, info.max, info.bits
    numbers = [0, 1, 2, 3, 4, 5, 7, 9, 100, -1, -2, -4, -9, -100, bits - 1, bits, bits + 1, 64]
    numbers += [low, low + 1, high, high - 1, high // 2 + 1, high // 3]
    return np.array([number % 2**64 for number in numbers], np.uint64).astype(dtype)


@functools.cache
def operands(dtype, position):
    """Every pair of edge values, as `x` and `y` or as the parts of a complex number, then random ones."""
    random = np.random.default_rng([position, ord(dtype.char)])
    if dtype.kind == "c":
        parts = [operands(np.finfo(dtype).dtype, part) for part in (0, 1)]
        numbers = np.stack(parts, axis=1).view(dtype)[:, 0]
        # The second operand is small, real or equal to the first in some rows, and unrelated in the rest.
        rows = np.arange(_ROWS)
        others = np.where(
            rows % 5 == 0, parts[1], np.where(rows % 5 == 1, numbers, random.permutation(numbers))
        )
        return np.where(rows >= _EDGES**2, numbers[::-1][rows % 64], others) if position else numbers
    grid = (np.tile if position else np.repeat)(_edges(dtype), _EDGES)
    count = _ROWS - len(grid)
    if dtype.kind == "f":
        rest = random.normal(size=count) * 10.0 ** random.choice([-4, -1, 0, 0, 1, 2], count)
    else:
        rest = random.integers(-(2**63), 2**63, count) >> random.integers(0, 64, count)
    return np.concatenate([grid, rest.astype(dtype)])


@functools.cache
def _scalars(cls, position):
    array = operands(np.dtype(cls), position)
    return array.tolist() if cls in WEAK else list(array)


@functools.cache
def _function(expression):
    return eval(f"lambda x, y=None: {expression}", NAMESPACE)


def _rows(case):
    return zip(*(_scalars(cls, position) for position, cls in enumerate(case.classes)), strict=True)


def _quietly(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return function(*arguments)

    return wrapper


@functools.cache
@_quietly
def is_valid(case):
    """Whether CPython has the operation for these classes."""
    try:
        _function(case.expression)(*(cls(1) for cls in case.classes))
    except (TypeError, AttributeError):
        return False
    except (ValueError, ArithmeticError):
        pass
    return True


class Expected(NamedTuple):
    """The rows that have a result, and for each of the results its class and values."""

    rows: np.ndarray
    classes: tuple
    values: tuple


@functools.cache
@_quietly
def expected(case):
    """What CPython gives."""
    function, domain = _function(case.oracle or case.expression), _function(case.domain)
    found = collections.defaultdict(dict)
    for row, numbers in enumerate(_rows(case)):
        try:
            if domain(*numbers):
                result = function(*numbers)
                result = result[()] if type(result) is np.ndarray else result
                found[tuple(map(type, result)) if type(result) is tuple else type(result)][row] = result
        except (ValueError, ArithmeticError):
            pass
    classes, results = max(found.items(), key=lambda item: len(item[1]))
    columns = zip(*results.values(), strict=True) if type(classes) is tuple else [results.values()]
    classes = classes if type(classes) is tuple else (classes,)
    values = [
        np.array([number % 2**64 for number in column], np.uint64).astype(np.int64)
        if cls is int
        else np.array(list(column), cls)
        for cls, column in zip(classes, columns, strict=True)
    ]
    classes = tuple(cls if cls in WEAK else np.dtype(np.dtype(cls).name).type for cls in classes)
    return Expected(np.array(list(results)), classes, tuple(values))


def define(source):
    """The function `generated` that some source text defines."""
    file = f"<numbers {next(_serial)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = dict(NAMESPACE)
    exec(compile(source, file, "exec"), namespace)
    return namespace["generated"]


def _load(cls, place):
    return f"{cls.__name__}({place})" if cls in WEAK else place


def _run(cases):
    """The device's results for each case, and whether each had the class that it has in CPython."""
    tables = collections.defaultdict(list)

    def add_row(role, row):
        table = tables[f"{role}_{row.dtype}"]
        table.append(row)
        return f"{role}_{row.dtype}", len(table) - 1

    shared = functools.cache(lambda dtype, position: add_row("given", operands(dtype, position)))
    lines, outputs = [], []
    for case in cases:
        rows, classes, values = expected(case)
        for position, cls in enumerate(case.classes):
            if len(rows) == _ROWS:
                name, row = shared(np.dtype(cls), position)
            else:
                name, row = add_row("given", np.resize(operands(np.dtype(cls), position)[rows], _ROWS))
            lines.append(f"{'xy'[position]} = {_load(cls, f'{name}[{row}, i]')}")
        names = "ab"[: len(classes)]
        lines.append(f"{', '.join(names)} = {case.expression}")
        outputs.append([add_row("found", np.zeros(_ROWS, column.dtype)) for column in values])
        for result, cls, (name, row) in zip(names, classes, outputs[-1], strict=True):
            lines.append(f"{name}[{row}, i] = {result}")
            lines.append(f"if type({result}) is not {_spell(cls)}: mistyped[{len(outputs) - 1}] = True")
    arrays = {name: np.stack(rows) for name, rows in tables.items()}
    mistyped = np.zeros(len(cases), bool)
    header = f"def generated(mistyped, {', '.join(arrays)}):"
    function = define("\n    ".join([header, "i = clc.global_id()", *lines]) + "\n")
    clc.kernel(boundscheck=False)(function)(mistyped, *arrays.values(), global_size=_ROWS)
    cl.synchronize()
    return [[arrays[name][row] for name, row in places] for places in outputs], mistyped


@_quietly
def _agree(case, rows, found, wanted):
    if wanted.dtype.kind not in "fc":
        return found == wanted
    info = np.finfo(wanted.dtype)
    signed = np.bool_(case.signed_zero == "True")
    if case.signed_zero not in ("True", "False"):
        signed = np.array([bool(_function(case.signed_zero)(*numbers)) for numbers in _rows(case)])[rows]
    agree = np.ones(len(wanted), bool)
    for part in (np.real, np.imag):
        one, other = part(found).astype(np.float64), part(wanted).astype(np.float64)
        size = np.fmax(abs(wanted.real), abs(wanted.imag)) if case.by_modulus else abs(other)
        # A device may flush denormals, but float16's are normal in the float32 that holds them.
        floor = info.smallest_subnormal * bool(case.ulps) if info.bits == 16 else info.tiny
        near = abs(one - other) <= case.ulps * float(info.eps) * np.fmin(size, info.max) + floor
        wrong_zero = (one == 0) & (other == 0) & (np.signbit(one) != np.signbit(other)) & signed
        either_infinity = np.isinf(one) & np.isinf(other) & np.isnan(wanted) & ~signed
        agree &= (near | either_infinity | (one == other) | (np.isnan(one) & np.isnan(other))) & ~wrong_zero
    return agree


def needs_fp64(case):
    """Whether a case has operands or results of double precision, or compares complex numbers in it."""
    if np.complex64 in case.classes and np.result_type(*(cls(1) for cls in case.classes)) == np.complex128:
        return True
    return any(cls in DOUBLE for cls in (*case.classes, *expected(case).classes))


def check(cases):
    """Assert that the current device agrees with CPython on all the valid cases that it has the types for."""
    cases = [case for case in dict.fromkeys(cases) if is_valid(case)]
    if "fp64" not in cl.device().features:
        cases = [case for case in cases if not set(case.classes) & set(DOUBLE) and not needs_fp64(case)]
    assert cases
    faults = []
    for start in range(0, len(cases), _BATCH):
        batch = cases[start : start + _BATCH]
        for case, results, mistyped in zip(batch, *_run(batch), strict=True):
            rows, classes, values = expected(case)
            if mistyped:
                faults.append(f"{case} is not {', '.join(map(_spell, classes))}")
            for found, wanted in zip(results, values, strict=True):
                wrong = np.flatnonzero(~_agree(case, rows, found[: len(rows)], wanted))
                samples = [
                    f"{[_scalars(cls, place)[rows[at]].__str__() for place, cls in enumerate(case.classes)]} "
                    f"gives {found[at]!s}, not {wanted[at]!s}"
                    for at in wrong[:: len(wrong) // 4 + 1]
                ]
                if samples:
                    faults.append(f"{case} is wrong in {len(wrong)} rows:\n  " + "\n  ".join(samples))
    assert not faults, "\n".join(faults)
