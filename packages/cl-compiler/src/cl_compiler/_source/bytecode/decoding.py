"""Translate each CPython version's bytecode into one graph of version-free instructions."""

from __future__ import annotations

import ast
import dis
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

VERSIONS = ((3, 11), (3, 12), (3, 13), (3, 14), (3, 15))


class Unreadable(Exception):
    """Bytecode that is not rebuilt. With `advice`, `what` is something that no kernel can do at all."""

    def __init__(self, what: str, line: int | None = None, advice: str = "") -> None:
        super().__init__(what)
        self.what = what
        self.line = line
        self.advice = advice


class Span(NamedTuple):
    """Where an instruction came from, under the names that `ast` uses."""

    lineno: int
    col_offset: int
    end_lineno: int
    end_col_offset: int


@dataclass(slots=True, eq=False)
class Instruction:
    """A step, and where control goes after it.

    Three have a second successor. BRANCH pops a test and goes to `other` if it is false. KEEP goes to `other`
    with its operand if the operand's truth is `argument`, and else pops it. FOR goes to `other` at the end.
    """

    name: str
    argument: Any
    span: Span
    next: Any = None
    other: Any = None
    borrowed: bool = False
    """Whether the span is really that of a neighbour, with which CPython fused this instruction."""


_IGNORED = {
    "RESUME",
    "PRECALL",
    "EXTENDED_ARG",
    "COPY_FREE_VARS",
    "MAKE_CELL",
    "GET_ITER",
    "END_FOR",
    "TO_BOOL",
    "NOT_TAKEN",
}
_RENAMED = {
    **dict.fromkeys(
        ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "LOAD_DEREF", "LOAD_CLOSURE"), "LOAD"
    ),
    **dict.fromkeys(("STORE_FAST", "STORE_DEREF", "STORE_GLOBAL"), "STORE"),
    **dict.fromkeys(("DELETE_FAST", "DELETE_DEREF", "DELETE_GLOBAL"), "DELETE"),
    **dict.fromkeys(("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"), "JUMP"),
    **dict.fromkeys(("PUSH_NULL", "RETURN_GENERATOR", "LOAD_FAST_AND_CLEAR"), "PLACEHOLDER"),
    **dict.fromkeys(("LIST_APPEND", "SET_ADD"), "APPEND"),
    **dict.fromkeys(("LIST_EXTEND", "SET_UPDATE"), "EXTEND"),
    **dict.fromkeys(("DICT_MERGE", "DICT_UPDATE"), "MERGE"),
    **dict.fromkeys(("LOAD_CONST", "LOAD_SMALL_INT"), "CONSTANT"),
    "POP_TOP": "POP",
    "FOR_ITER": "FOR",
    "RETURN_VALUE": "RETURN",
    "RAISE_VARARGS": "RAISE",
    "COMPARE_OP": "COMPARE",
}
_UNARY = {"UNARY_POSITIVE": "+", "UNARY_NEGATIVE": "-", "UNARY_INVERT": "~", "UNARY_NOT": "not"}
_FOREIGN = {
    **dict.fromkeys(
        ("BEFORE_WITH", "LOAD_SPECIAL"), ("use `with`", "Enter the context on the host, around the launch.")
    ),
    "PUSH_EXC_INFO": ("catch exceptions", "Test for the condition with `if`."),
    "IMPORT_NAME": ("import", "Import at the top of the module."),
    "LOAD_BUILD_CLASS": ("define a class", "Define it outside the kernel."),
    "SEND": ("yield", "Write the loop where the values are used."),
    **dict.fromkeys(
        ("MATCH_CLASS", "MATCH_MAPPING", "MATCH_SEQUENCE"),
        ("use this pattern: `match` takes only values, `|`, a name and `_`", "Use `if`."),
    ),
}
_BUILT_IN = object()
_CONVERSIONS = (-1, ord("s"), ord("r"), ord("a"))
_VERSION = sys.version_info[:2]
ITERATOR_ENTRIES = 2 if _VERSION >= (3, 15) else 1
"""How many entries of the stack a `for` loop holds."""


def span_of(original: dis.Instruction, default: Span) -> Span:
    """Where one of CPython's instructions came from, if it says."""
    line, end_line, column, end_column = original.positions or (None, None, None, None)
    return Span(line, column or 0, end_line or line, end_column or 0) if line else default


def _without_shortcuts(originals: list[dis.Instruction]) -> Iterator[dis.Instruction]:
    """Drop the loop that 3.14 writes for a call such as `all(x for ...)`, in case `all` is the built-in."""
    resume = 0
    for index, original in enumerate(originals):
        if original.offset < resume:
            continue
        names = [each.opname for each in originals[index : index + 3]] if original.opname == "COPY" else []
        if names == ["COPY", "LOAD_COMMON_CONSTANT", "IS_OP"] and _common(originals[index + 1]) is _BUILT_IN:
            resume = next(each.argval for each in originals[index:] if each.opname == "POP_JUMP_IF_FALSE")
        else:
            yield original


def _common(original: dis.Instruction) -> object:
    """The value of a LOAD_COMMON_CONSTANT, if it is a literal."""
    try:
        return ast.literal_eval(original.argrepr)
    except (SyntaxError, ValueError):
        return _BUILT_IN


def decode(code: CodeType) -> list[Instruction]:
    """The instructions of `code` in order, linked to their successors. Jumps are still among them."""
    originals = list(_without_shortcuts(list(dis.get_instructions(code))))
    if all(original.positions is None or original.positions.col_offset is None for original in originals):
        raise Unreadable("code compiled with -X no_debug_ranges")
    result: list[Instruction] = []
    index_at: dict[int, int] = {}
    span = Span(code.co_firstlineno, 0, code.co_firstlineno, 0)
    previous = ""
    truth: Span | None = None
    for original in originals:
        span = span_of(original, span)
        if original.opname in _FOREIGN:
            what, advice = _FOREIGN[original.opname]
            raise Unreadable(what, span.lineno, advice)
        if truth is not None and original.opname != "EXTENDED_ARG":
            if not original.opname.startswith(("POP_JUMP", "UNARY_NOT")):  # What 3.13 leaves of `not not x`.
                result += [Instruction("UNARY", "not", truth), Instruction("UNARY", "not", truth)]
            truth = None
        if original.opname == "TO_BOOL" or (original.opname == "COMPARE_OP" and "bool" in original.argrepr):
            truth = span
        index_at[original.offset] = len(result)
        # From 3.13 the end of a loop takes two instructions.
        if not (_VERSION >= (3, 13) and previous == "END_FOR"):
            for count, (name, argument) in enumerate(_translate(original, code)):
                borrowed = count > 0 and original.opname.endswith(("_FAST", "_BORROW", "RETURN_CONST"))
                result.append(Instruction(name, argument, span, borrowed=borrowed))
        previous = original.opname
    _link(result, index_at)
    return result


def _translate(original: dis.Instruction, code: CodeType) -> Iterator[tuple[str, Any]]:
    name, value, number = original.opname, original.argval, original.arg or 0
    if name == "NOP":
        yield "NOP", None
    elif name in _IGNORED:
        return
    elif name in _RENAMED:
        yield _RENAMED[name], value
    elif name in _UNARY:
        yield "UNARY", _UNARY[name]
    elif name in ("LOAD_FAST_LOAD_FAST", "STORE_FAST_LOAD_FAST", "STORE_FAST_STORE_FAST"):
        yield from zip(name.split("_")[::2], value, strict=True)
    elif name == "LOAD_FAST_BORROW_LOAD_FAST_BORROW":
        yield from (("LOAD", each) for each in value)
    elif name == "LOAD_COMMON_CONSTANT":
        if original.argrepr == "AssertionError":
            yield "LOAD_ASSERTION_ERROR", None
        else:
            constant = _common(original)
            yield ("GLOBAL", original.argrepr) if constant is _BUILT_IN else ("CONSTANT", constant)
    elif name == "POP_ITER":
        yield from [("POP", None)] * ITERATOR_ENTRIES
    elif name == "CALL_FUNCTION_EX":
        yield name, _VERSION >= (3, 14) or bool(number & 1)
    elif name.startswith("POP_JUMP"):
        if name.endswith("NONE"):
            yield "IS_NONE", None
        yield "BRANCH", (not name.endswith(("FALSE", "NOT_NONE")), value)
    elif name.endswith("_OR_POP"):
        yield from (("COPY", 1), ("BRANCH", ("TRUE" in name, value)), ("POP", None))
    elif name == "LOAD_GLOBAL":
        steps = [("GLOBAL", value), ("PLACEHOLDER", None)][: 1 + (number & 1)]
        yield from steps if _VERSION >= (3, 13) else reversed(steps)
    elif name in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
        if name == "LOAD_SUPER_ATTR":
            yield "SUPER", bool(number & 2)
        yield "ATTRIBUTE", value
        if name == "LOAD_METHOD" or (_VERSION >= (3, 12) and number & 1):
            yield "PLACEHOLDER", None
    elif name == "RETURN_CONST":
        yield from (("CONSTANT", code.co_consts[number]), ("RETURN", None))
    elif name == "BINARY_OP" and original.argrepr == "[]":
        yield "BINARY_SUBSCR", None
    elif name == "BINARY_OP":
        symbol = original.argrepr
        yield ("AUGMENT", symbol[:-1]) if symbol.endswith("=") else ("BINARY", symbol)
    elif name in ("IS_OP", "CONTAINS_OP"):
        yield "COMPARE", (("is", "is not") if name == "IS_OP" else ("in", "not in"))[number]
    elif name in ("BINARY_SLICE", "STORE_SLICE"):
        yield from (("BUILD_SLICE", 2), (name.replace("SLICE", "SUBSCR"), None))
    elif name == "KW_NAMES":
        yield "KEYWORDS", code.co_consts[number]
    elif name == "CALL_KW":
        yield from (("POP_KEYWORDS", None), ("CALL", number))
    elif name == "CALL_INTRINSIC_1":
        intrinsic = original.argrepr.removeprefix("INTRINSIC_")
        yield ("UNARY", "+") if intrinsic == "UNARY_POSITIVE" else (intrinsic, None)
    elif name == "MAKE_FUNCTION":
        yield from (("SET_FUNCTION_ATTRIBUTE", flag) for flag in (8, 4, 2, 1) if number & flag)
    elif name == "FORMAT_VALUE":
        yield "FORMAT", (_CONVERSIONS[number & 3], bool(number & 4))
    elif name in ("FORMAT_SIMPLE", "FORMAT_WITH_SPEC"):
        yield "FORMAT", (-1, name == "FORMAT_WITH_SPEC")
    elif name == "CONVERT_VALUE":
        yield "CONVERT", _CONVERSIONS[number]
    else:
        yield name, value


def _link(instructions: list[Instruction], index_at: dict[int, int]) -> None:
    for index, instruction in enumerate(instructions[:-1]):
        if instruction.name not in ("RETURN", "RAISE", "RERAISE"):
            instruction.next = instructions[index + 1]
    drops: set[Instruction] = set()
    for index, instruction in enumerate(instructions):
        if instruction.name == "FOR":
            instruction.other, instruction.argument = instructions[index_at[instruction.argument]], None
        elif instruction.name == "JUMP":
            target = index_at[instruction.argument]
            instruction.next = instructions[target]
            if target <= index:
                _mark_endless_loop(instructions, instruction, target)
        elif instruction.name == "BRANCH":
            truth, offset = instruction.argument
            instruction.argument, instruction.other = None, instructions[index_at[offset]]
            before, after = instructions[index - 1], instruction.next
            if _VERSION == (3, 11):  # All the branches of a test have its statement's position there.
                instruction.span = before.span
            if (before.name, before.argument, after.name) == ("COPY", 1, "POP"):
                before.name, before.argument = "KEEP", truth
                before.next, before.other = after.next, instruction.other
                drops.add(after)
            if truth:
                instruction.next, instruction.other = instruction.other, instruction.next
    for instruction in instructions:
        # In `(x and y) or z`, 3.14 keeps a false x only to drop it before z. That is a branch, as in 3.11.
        if instruction.name == "KEEP" and instruction.other in drops:
            ways = instruction.next, instruction.other.next
            instruction.next, instruction.other = ways[::-1] if instruction.argument else ways
            instruction.name, instruction.argument = "BRANCH", None


def _mark_endless_loop(instructions: list[Instruction], jump: Instruction, target: int) -> None:
    """Give `while True` an instruction, so that it does not merge with a loop at its start.

    All that CPython leaves of it is a NOP: `continue` jumps to that, and the end of the body just past it.
    """
    before = instructions[target - 1]
    if target and before.name in ("NOP", "PASS") and before.span.lineno == jump.span.lineno:
        jump.next = before
    if jump.next.name == "NOP":
        jump.next.name = "PASS"
