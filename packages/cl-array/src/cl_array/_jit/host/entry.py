"""The function that finds a region's inputs in a call, and tests what was assumed of them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from cl_array._jit.back import syntax
from cl_array._jit.front.inputs import Inputs
from cl_array._jit.ir.expressions import Expr

Entry = Callable[[Any, Any], tuple[Any, ...] | None]
"""Takes a call's function and cells. If the region applies, it gives the numbers, the arrays, the other
objects, and the integers' lengths in bits."""


def entry_function(inputs: Inputs, conditions: Sequence[Expr] = (), objects: Sequence[str] = ()) -> Entry:
    """Write the function. It gives the objects that the variables `objects` hold, too."""
    writer = syntax.Writer()
    numbers = "".join(f"{writer.name_of(variable)}, " for variable in inputs.numbers)
    tests = [ast.unparse(writer.expression(each)) for each in conditions]
    arrays = "".join(f"{each.path}, " for each in inputs.arrays.values())
    integers = [(writer.name_of(each), each.kind.weak) for each in inputs.numbers if each.kind.family == "i"]
    lengths = "".join(f"{text if is_weak else f'int({text})'}.bit_length(), " for text, is_weak in integers)
    lines = [
        *inputs.lines,
        f"[{numbers}] = numbers = ({''.join(f'{text}, ' for text in inputs.numbers.values())})",
        *(f"if not ({test}): return None" for test in tests),
        f"return numbers, ({arrays}), ({''.join(f'{path}, ' for path in objects)}), ({lengths})",
    ]
    body = "\n        ".join(lines)
    namespace = inputs.namespace | writer.namespace
    exec(
        f"def enter(function, cells):\n    try:\n        {body}\n    except Exception: return None", namespace
    )
    enter: Entry = namespace.pop("enter")
    return enter
