"""Run a program in CPython, once for each work-item, with the documented differences applied.

Those differences are: a Python int wraps to 64 bits and to the dtype that it meets, a float saturates when
it becomes an integer, and float arithmetic never raises. Nothing here uses the compiler or its simulator.
"""

import ast
import itertools
import math
import operator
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
FAILURES = (IndexError, ZeroDivisionError, ValueError, AssertionError, RuntimeError, OverflowError)


class Failure(NamedTuple):
    """An exception that a work-item raised."""

    cls: type
    line: int
    item: tuple


def _wrap(number, cls=np.int64):
    return np.uint64(number % 2**64).astype(cls)


def _call(function, *numbers):
    if function is operator.lshift and type(numbers[1]) is int and type(numbers[0]) in (int, bool):
        numbers = numbers[0], min(numbers[1], 64)
    try:
        result = function(*numbers)
    except OverflowError:
        dtype = np.result_type(*(0 if type(number) is int else number for number in numbers))
        result = function(*(_wrap(number, dtype) if type(number) is int else number for number in numbers))
    except ZeroDivisionError:
        if float not in map(type, numbers):
            raise
        result = float(function(*map(np.float64, numbers)))
    return int(_wrap(result)) if type(result) is int and not -(2**63) <= result < 2**63 else result


def _to_integer(cls):
    info = np.iinfo(cls)

    def cast(number):
        if isinstance(number, float | np.floating):
            number = 0 if math.isnan(number) else min(max(float(number), info.min), info.max)
        return cls(_wrap(int(number), cls))

    return cast


class _Differences(ast.NodeTransformer):
    """Send arithmetic through `_call`, and make each barrier, and the kernel's end, yield its line."""

    def _through(self, node, function, *operands):
        return ast.copy_location(ast.Call(ast.Name("_call", ast.Load()), [function, *operands], []), node)

    def _operator(self, node, *operands):
        function = ast.Attribute(ast.Name("operator", ast.Load()), _OPERATORS[type(node.op)], ast.Load())
        return self._through(node, function, *operands)

    def visit_FunctionDef(self, node):
        self.generic_visit(node)
        if node.name == "generated":
            node.body.append(ast.Expr(ast.Yield(ast.Constant(node.end_lineno + 1))))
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
        if name == "barrier":
            return ast.copy_location(ast.Yield(ast.Constant(node.lineno)), node)
        wraps = name in ("abs", "divmod", "np.minimum", "np.maximum", "np.fmod")
        return self._through(node, node.func, *node.args) if wraps else node


def _atomic_add(array, index, value):
    array[index] += value


def run(text, launch):
    """The whole of each array after a launch, and every work-item's failure."""
    tree = ast.fix_missing_locations(_Differences().visit(ast.parse(text)))
    local_size = launch.local_size or launch.global_size
    namespace = {"np": np, "operator": operator, "_call": _call, "atomic_add": _atomic_add, **CLASSES}
    namespace |= {spell(cls): _to_integer(cls) for cls in (*INTEGERS, int)}
    namespace |= {
        "global_id": lambda axis: item[axis],
        "global_size": lambda axis: launch.global_size[axis],
        "local_id": lambda axis: item[axis] % local_size[axis],
        "group_id": lambda axis: item[axis] // local_size[axis],
        "local_size": lambda axis: local_size[axis],
        "local_array": lambda length, dtype: tiles.setdefault(item[0] // length, np.zeros(length, dtype)),
    }
    exec(compile(tree, FILE, "exec"), namespace)
    wholes = {name: array.whole.copy() for name, array in launch.arrays.items()}
    arguments = {name: array.part(wholes[name]) for name, array in launch.arrays.items()}
    tiles, failures = {}, set()
    items = itertools.product(*map(range, launch.global_size))
    running = {item: namespace["generated"](**launch.arguments(arguments)) for item in items}
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        while running:
            waiting = {}
            for item, steps in list(running.items()):
                try:
                    line = next(steps)
                except StopIteration:
                    del running[item]
                except FAILURES as error:
                    lines = traceback.walk_tb(error.__traceback__)
                    line = [line for frame, line in lines if frame.f_code.co_filename == FILE][-1]
                    # NumPy raises OverflowError for a uint64 index past 2**63.
                    failures.add(
                        Failure(IndexError if type(error) is OverflowError else type(error), line, item)
                    )
                    del running[item]
                else:
                    other = waiting.setdefault(tuple(map(operator.floordiv, item, local_size)), line)
                    assert line == other, (
                        f"the program is invalid: one group waits on lines {other} and {line}"
                    )
    return wholes, failures
