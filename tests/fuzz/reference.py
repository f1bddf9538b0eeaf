"""Run a program in CPython, once for each work-item, with the documented differences applied.

Those differences are: a NumPy float saturates when it is cast to an integer, and a Python int may raise
once it outgrows 64 bits. Nothing here uses the compiler or its simulator.
"""

import ast
import collections
import functools
import itertools
import math
import operator
import sys
import traceback
import warnings
from typing import NamedTuple

import numpy as np

from fuzz.expressions import INTEGERS, spell

FILE = "<reference>"
CLASSES = {spell(cls): cls for cls in (*INTEGERS, np.bool_, np.float16, np.float32, np.float64)}
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.MatMult: "matmul",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.USub: "neg",
}
_LONGEST = 200
FAILURES = (IndexError, ZeroDivisionError, ValueError, AssertionError, RuntimeError, OverflowError)


class Failure(NamedTuple):
    """An exception that a work-item raised."""

    cls: type
    line: int
    item: tuple


class Expected(NamedTuple):
    """What a launch does in CPython."""

    wholes: dict
    """The whole of each array afterwards."""
    failures: set
    overflows: set
    """The failures that a kernel may have instead, where a Python int outgrew 64 bits."""


def _is_big(number):
    return type(number) is int and not -(2**63) <= number < 2**63


def _line():
    frame = sys._getframe()
    while frame.f_code.co_filename != FILE:
        frame = frame.f_back
    return frame.f_lineno


class _Arithmetic:
    """Python's operations, with a note of each int that outgrows 64 bits."""

    def __init__(self):
        self.item, self.overflows = None, set()

    def __call__(self, function, *numbers):
        if function is operator.lshift and type(numbers[1]) is int and type(numbers[0]) in (int, bool):
            numbers = numbers[0], min(numbers[1], _LONGEST)
        result = function(*numbers)
        if _is_big(result[0] if type(result) is tuple else result):
            self.overflows.add(Failure(OverflowError, _line(), self.item))
            if type(result) is int and result.bit_length() > _LONGEST:
                # A kernel that reads the upper bits has raised by now, so they need not keep growing.
                result = result % 2**64 + 2**64 * (1 if result > 0 else -2)
        return result


def _to_integer(cls):
    info = np.iinfo(cls)

    def cast(number):
        if isinstance(number, np.floating):
            number = 0 if math.isnan(number) else min(max(float(number), info.min), info.max)
        return cls(number)

    return cast


class _Differences(ast.NodeTransformer):
    """Send arithmetic through `_call`, and make each barrier and reduction, and the kernel's end, yield.

    What they yield begins with their place: the line and counter of each loop around them, then their line.
    """

    def __init__(self):
        self.loops = []

    def _meeting(self, node, line, *arguments):
        place = ast.Tuple([*self.loops, ast.Constant(line)], ast.Load())
        return ast.copy_location(ast.Yield(ast.Tuple([place, *arguments], ast.Load())), node)

    def visit_For(self, node):
        self.loops += ast.Constant(node.lineno), ast.parse(ast.unparse(node.target), mode="eval").body
        self.generic_visit(node)
        del self.loops[-2:]
        return node

    def _through(self, node, function, *operands):
        return ast.copy_location(ast.Call(ast.Name("_call", ast.Load()), [function, *operands], []), node)

    def _operator(self, node, *operands):
        function = ast.Attribute(ast.Name("operator", ast.Load()), _OPERATORS[type(node.op)], ast.Load())
        return self._through(node, function, *operands)

    def visit_FunctionDef(self, node):
        self.generic_visit(node)
        if node.name == "generated":
            node.body.append(ast.Expr(self._meeting(node, node.end_lineno + 1)))
        return node

    def visit_BinOp(self, node):
        self.generic_visit(node)
        return self._operator(node, node.left, node.right)

    def visit_UnaryOp(self, node):
        self.generic_visit(node)
        return self._operator(node, node.operand) if isinstance(node.op, ast.USub) else node

    def visit_AugAssign(self, node):
        self.generic_visit(node)
        if isinstance(node.target, ast.Name) and not node.target.id.startswith("s"):
            value = self._operator(node, ast.Name(node.target.id, ast.Load()), node.value)
            return ast.copy_location(ast.Assign([node.target], value), node)
        return node

    def visit_Call(self, node):
        self.generic_visit(node)
        name = ast.unparse(node.func) if isinstance(node.func, ast.Name | ast.Attribute) else ""
        if name in ("barrier", "group_reduce"):
            return self._meeting(node, node.lineno, *node.args)
        return self._through(node, node.func, *node.args) if name in ("abs", "divmod", "int") else node


def _atomic_add(array, index, value):
    array[index] += value


def _failures(error, item):
    lines = traceback.walk_tb(error.__traceback__)
    line = [line for frame, line in lines if frame.f_code.co_filename == FILE][-1]
    # NumPy raises this for a uint64 past 2**63 both as an index and as a value to store.
    classes = [type(error), *[IndexError] * ("convert to C long" in str(error))]
    return {Failure(cls, line, item) for cls in classes}


@functools.lru_cache(maxsize=1)
def _compiled(text):
    return compile(ast.fix_missing_locations(_Differences().visit(ast.parse(text))), FILE, "exec")


def run(text, launch):
    """Run each group through the text in order. The items that have come least far go on together."""
    local_size, arithmetic = launch.local_size or launch.global_size, _Arithmetic()
    namespace = {"np": np, "operator": operator, "_call": arithmetic, "atomic_add": _atomic_add, **CLASSES}
    namespace |= {spell(cls): _to_integer(cls) for cls in INTEGERS}
    namespace |= {
        "global_id": lambda axis: item[axis],
        "global_size": lambda axis: launch.global_size[axis],
        "local_id": lambda axis: item[axis] % local_size[axis],
        "group_id": lambda axis: item[axis] // local_size[axis],
        "local_size": lambda axis: local_size[axis],
        "local_array": lambda length, dtype: tiles.setdefault(item[0] // length, np.zeros(length, dtype)),
    }
    exec(_compiled(text), namespace)
    wholes = {name: array.whole.copy() for name, array in launch.arrays.items()}
    arguments = launch.arguments({name: array.part(wholes[name]) for name, array in launch.arrays.items()})
    tiles, failures, groups = {}, set(), collections.defaultdict(dict)
    for item in itertools.product(*map(range, launch.global_size)):
        groups[tuple(map(operator.floordiv, item, local_size))][item] = namespace["generated"](**arguments)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        for steps in groups.values():
            waiting = dict.fromkeys(steps, ((),))
            while waiting:
                first = min(place for place, *_ in waiting.values())
                meeting = {item: given for item, (place, *given) in waiting.items() if place == first}
                offers = [given for given in meeting.values() if given]
                total = functools.reduce(offers[0][0], [value for _, value in offers]) if offers else None
                for item in meeting:
                    arithmetic.item = item
                    del waiting[item]
                    try:
                        waiting[item] = steps[item].send(total)
                    except StopIteration:
                        pass
                    except FAILURES as error:
                        failures |= _failures(error, item)
                    except TypeError:  # NumPy has no root of an int past 64 bits, where a kernel must raise.
                        if not (own := {each for each in arithmetic.overflows if each.item == item}):
                            raise
                        failures |= own
    return Expected(wholes, failures, arithmetic.overflows)
