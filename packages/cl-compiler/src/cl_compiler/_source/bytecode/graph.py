"""Undo CPython's copying of instructions, name its idioms, and group the instructions into blocks."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from types import CodeType

from cl_compiler._source.bytecode.decoding import Instruction, Span, Unreadable, decode

_COMPREHENSIONS = {"BUILD_LIST": "<listcomp>", "BUILD_SET": "<setcomp>", "BUILD_MAP": "<dictcomp>"}


@dataclass(slots=True, eq=False)
class Block:
    """Instructions that run in a row, and how they end: GOTO, STOP, BRANCH, KEEP or FOR."""

    span: Span
    code: list[Instruction] = field(default_factory=list)
    end: str = "STOP"
    successors: list[Block] = field(default_factory=list)
    keeps: bool = False
    """The truth of the operand that a KEEP carries to its second successor."""
    entries: int = 0
    """The number of edges that lead here."""
    statements: list[ast.stmt] = field(default_factory=list)
    loop: ast.For | None = None
    """The statement of a FOR block, with its target and iterable."""
    inside: tuple[Block, ...] = ()
    """The FOR blocks whose bodies hold this one."""

    def leave(self, end: str, successors: list[Block]) -> None:
        """Replace the way out."""
        for successor in self.successors:
            successor.entries -= 1
        self.end, self.successors = end, list(successors)
        for successor in successors:
            successor.entries += 1


def postorder(entry: Block) -> list[Block]:
    """The blocks that can be reached, each after all that it leads to, ignoring back edges."""
    order: list[Block] = []
    seen = {entry}
    path = [(entry, reversed(entry.successors))]
    while path:
        block, remaining = path[-1]
        successor = next((successor for successor in remaining if successor not in seen), None)
        if successor is None:
            order.append(block)
            path.pop()
        else:
            seen.add(successor)
            path.append((successor, reversed(successor.successors)))
    return order


def instructions_of(code: CodeType) -> Instruction:
    """The first instruction of a graph without jumps, where each piece of the source appears once."""
    instructions = decode(code)
    start = Instruction("NOP", None, instructions[0].span, instructions[0])
    for instruction in (start, *instructions):
        instruction.next, instruction.other = _past_jumps(instruction.next), _past_jumps(instruction.other)
    instructions = [instruction for instruction in instructions if instruction.name not in ("JUMP", "NOP")]
    if not code.co_name.startswith("<"):
        _mark_ends(instructions)
    _restore_spans(instructions, code.co_name == "<lambda>")
    _merge_copies([start, *instructions])
    first: Instruction = start.next
    return first


def _past_jumps(instruction: Instruction | None) -> Instruction | None:
    seen = set()
    while instruction is not None and instruction.name in ("JUMP", "NOP"):
        if instruction in seen:
            instruction.name, instruction.argument = "PASS", None
            break
        seen.add(instruction)
        instruction = instruction.next
    return instruction


def _mark_ends(instructions: list[Instruction]) -> None:
    """Distinguish reaching the end of the function from an explicit `return`, which is a jump.

    The end takes the span of whatever came last, while a `return` has a span of its own.
    """
    others = {each.span for each in instructions if each.name not in ("CONSTANT", "RETURN", "POP", "SWAP")}
    values = {each.next for each in instructions if each.name != "CONSTANT" or each.argument is not None} | {
        each.other for each in instructions
    }
    for instruction in instructions:
        if instruction.name == "CONSTANT" and instruction.argument is None:
            after, span = instruction.next, instruction.span
            if after.name == "RETURN" and after.span == span and after not in values:
                width = span.end_col_offset - span.col_offset if span.lineno == span.end_lineno else 0
                if span in others or width not in map(len, ("return", "None", "return None")):
                    instruction.name, instruction.next = "END", None


def _restore_spans(instructions: list[Instruction], is_lambda: bool) -> None:
    """Give an instruction that CPython fused with its neighbour the span that its unfused copies have."""
    returns = [instruction for instruction in instructions if instruction.name == "RETURN"]
    statements: dict[int, list[Span]] = {}
    for span in {instruction.span for instruction in returns if not instruction.borrowed}:
        for line in range(span.lineno, span.end_lineno + 1):
            statements.setdefault(line, []).append(span)
    for instruction in returns:
        own = instruction.span
        around = (
            span for span in statements.get(own.lineno, ()) if span[:2] <= own[:2] and own[2:] <= span[2:]
        )
        instruction.span = (
            returns[0].span if is_lambda else next(around, own) if instruction.borrowed else own
        )

    def setting(instruction: Instruction) -> Hashable:
        after = instruction.next
        return instruction.name, instruction.argument, instruction.span.lineno, after.name, after.span

    variables = [instruction for instruction in instructions if instruction.name in ("LOAD", "STORE")]
    if any(instruction.borrowed for instruction in variables):
        spans = {
            setting(instruction): instruction.span for instruction in variables if not instruction.borrowed
        }
        for instruction in reversed(variables):
            span = spans.setdefault(setting(instruction), instruction.span)
            if instruction.borrowed:
                instruction.span = span


def _merge_copies(instructions: list[Instruction]) -> None:
    """Merge instructions that come from the same text and have the same successors.

    CPython writes the test of a `while` twice, and copies the end of a function into the branches before it.
    Without this, values that join in the source would not join here.
    """
    alike: dict[Hashable, list[Instruction]] = {}
    for instruction in reversed(instructions):
        argument = instruction.argument
        if instruction.name == "CONSTANT":
            argument = id(argument)  # 1, 1.0 and True are equal, and CPython keeps each constant once.
        span = None if instruction.name == "END" else instruction.span
        alike.setdefault((instruction.name, argument, span), []).append(instruction)
    groups = [group for group in alike.values() if len(group) > 1]
    leader = {member: group[0] for group in groups for member in group}
    settled = False
    while not settled:
        settled, unsplit, groups = True, groups, []
        for group in unsplit:
            parts: dict[Hashable, list[Instruction]] = {}
            for member in group:
                future = leader.get(member.next, member.next), leader.get(member.other, member.other)
                parts.setdefault(future, []).append(member)
            settled &= len(parts) == 1
            leader.update((member, part[0]) for part in parts.values() for member in part)
            groups += [part for part in parts.values() if len(part) > 1]
    for instruction in instructions:
        instruction.next = leader.get(instruction.next, instruction.next)
        instruction.other = leader.get(instruction.other, instruction.other)


def _following(instruction: Instruction | None, *pattern: str) -> Instruction | None:
    """The last of the instructions from here on, if they fit a pattern such as ("SWAP 2", "COMPARE")."""
    last = None
    for expected in pattern:
        name, _, argument = expected.partition(" ")
        if (
            instruction is None
            or instruction.name != name
            or (argument and instruction.argument != int(argument))
        ):
            return None
        last, instruction = instruction, instruction.next
    return last


def _name_idiom(first: Instruction) -> None:
    """If an idiom starts here, put one instruction in its place."""
    name = first.name
    if name == "SWAP" and (compare := _following(first, "SWAP 2", "COPY 2", "COMPARE")):
        # A link of `a < b < c`. Its early exit leads where a false result of the whole would.
        if compare.next.name not in ("BRANCH", "KEEP"):
            raise Unreadable("this comparison", first.span.lineno)
        first.name, first.argument, first.next = "CHAIN", compare.argument, compare.next.next
    elif name == "COPY":
        # The target of `a[i] += x` is read from copies of its parts. We keep the target itself.
        if last := (
            _following(first, "COPY 2", "COPY 2")
            or _following(first, "COPY 3", "COPY 3", "COPY 3")
            or (first.next.name == "ATTRIBUTE" and first)
        ):
            first.name, first.argument, first.next = last.next.name, last.next.argument, last.next.next
        elif store := _following(first, "COPY 1", "STORE"):
            first.name, first.argument, first.next = "NAME", store.argument, store.next
    elif name == "AUGMENT":
        store = first.next
        while store is not None and store.name in ("SWAP", "BUILD_SLICE"):
            store = store.next
        if store is None or not store.name.startswith("STORE"):
            raise Unreadable("this augmented assignment", first.span.lineno)
        first.name, first.next = "UPDATE", store.next
    elif name == "CONSTANT":
        # Python 3.13 loads the constant of `(x := 1)` twice.
        store = _following(first.next, "CONSTANT", "STORE")
        if store and first.next.argument is first.argument:
            first.next = Instruction("NAME", store.argument, store.span, store.next)
    elif (
        name in _COMPREHENSIONS and first.argument == 0 and (loop := _following(first.next, "SWAP 2", "FOR"))
    ):
        # Python 3.12 and later inline a comprehension. We cut its loop out, to read it as 3.11 has it.
        first.name, first.argument, first.next = "COMPREHENSION", (_COMPREHENSIONS[name], loop), loop.other
        loop.other = None


def _reachable(first: Instruction) -> Iterator[Instruction]:
    seen = {first}
    waiting = [first]
    while waiting:
        instruction = waiting.pop()
        yield instruction
        for successor in (instruction.next, instruction.other):
            if successor is not None and successor not in seen:
                seen.add(successor)
                waiting.append(successor)


def blocks_of(first: Instruction) -> Block:
    """The block that leads to an instruction. A FOR and an END have blocks of their own."""
    entries = Counter([first])
    for instruction in _reachable(first):
        _name_idiom(instruction)
        entries.update((instruction.next, instruction.other))
    blocks: dict[Instruction, Block] = {}
    waiting: list[Instruction] = []

    def block_at(instruction: Instruction | None) -> Block:
        if instruction is None:
            return Block(first.span)
        if instruction not in blocks:
            blocks[instruction] = Block(instruction.span)
            waiting.append(instruction)
        return blocks[instruction]

    entry = Block(first.span, entries=1)
    entry.leave("GOTO", [block_at(first)])
    while waiting:
        instruction = waiting.pop()
        block = blocks[instruction]
        while instruction.name not in ("BRANCH", "KEEP", "FOR"):
            block.code.append(instruction)
            instruction = instruction.next
            if instruction is None:
                break
            if entries[instruction] > 1 or instruction.name in ("FOR", "END"):
                block.leave("GOTO", [block_at(instruction)])
                break
        else:
            block.keeps = bool(instruction.argument)
            block.leave(instruction.name, [block_at(instruction.next), block_at(instruction.other)])
    return entry
