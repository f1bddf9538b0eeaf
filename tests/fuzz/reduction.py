"""Shrink a program while it keeps a disagreement of the same kind."""

import ast
import copy

from fuzz.trial import trial

_ESSENTIAL = ("barrier", "tile")
"""Without its statements that name these, a program could race."""


def _blocks(tree):
    return [
        block
        for node in ast.walk(tree)
        for field in ("body", "orelse")
        if isinstance(block := getattr(node, field, None), list) and block
    ]


def _replacements(statement, loop):
    """What may stand in for a statement. A `while` loop keeps what ends it."""
    text = ast.unparse(statement)
    if isinstance(statement, ast.Pass) or any(word in text for word in _ESSENTIAL):
        return []
    if loop and any(isinstance(node, ast.Name) and node.id[0] in "nx" for node in ast.walk(statement)):
        return []
    return [[], *([statement.body, statement.orelse] if isinstance(statement, ast.If) else [])]


def _smaller(tree):
    """Change the tree in each way in turn. A change stays if the caller sends True."""
    in_while = {id(inner) for node in ast.walk(tree) if isinstance(node, ast.While) for inner in node.body}
    for block in _blocks(tree):
        for place in reversed(range(len(block))):
            before = copy.copy(block)
            for replacement in _replacements(block[place], id(block[place]) in in_while):
                block[place : place + 1] = replacement
                block += [ast.Pass()] * (not block)
                if (yield):
                    break
                block[:] = before


def reduce(program, seed, targets, kind):
    """The program without the statements that its disagreement does not need."""
    tree = ast.parse(program.text)
    changes, kept = _smaller(tree), None
    while True:
        try:
            changes.send(kept)
        except StopIteration:
            return program
        candidate = program._replace(text=ast.unparse(tree) + "\n")
        if candidate.text == program.text:
            kept = True
            continue
        try:
            problem = trial(candidate, seed, targets).disagreement
        except (NameError, TypeError, KeyError):  # CPython needed the statement.
            problem = None
        if kept := bool(problem and problem.kind == kind):
            program = candidate
