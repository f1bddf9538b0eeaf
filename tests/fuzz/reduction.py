"""Shrink a program while it keeps a disagreement of the same kind."""

import ast
import copy


def _blocks(node):
    """Each block before those inside it, which are left out if they have been removed by then."""
    for field in ("body", "orelse"):
        if isinstance(block := getattr(node, field, None), list) and block:
            yield block
            for statement in reversed(block):
                yield from _blocks(statement)


def _replacements(statement, loop, essential):
    """What may stand in for a statement. A `while` loop keeps what ends it."""
    text = ast.unparse(statement)
    if isinstance(statement, ast.Pass) or any(word in text for word in essential):
        return []
    if loop and any(isinstance(node, ast.Name) and node.id[0] in "nx" for node in ast.walk(statement)):
        return []
    return [[], *([statement.body, statement.orelse] if isinstance(statement, ast.If) else [])]


def _smaller(tree):
    """Change the tree in each way in turn. A change stays if the caller sends True."""
    in_while = {id(inner) for node in ast.walk(tree) if isinstance(node, ast.While) for inner in node.body}
    # Without its barriers, a program that reads its local array could race.
    essential = ("barrier", "tile") if ast.unparse(tree).count("tile[") > 1 else ()
    for block in _blocks(tree):
        for place in reversed(range(len(block))):
            before = copy.copy(block)
            for replacement in _replacements(block[place], id(block[place]) in in_while, essential):
                block[place : place + 1] = replacement
                block += [ast.Pass()] * (not block)
                if (yield):
                    break
                block[:] = before


def reduce(program, disagrees):
    """The program without the statements that it does not need for `disagrees(program)` to be true."""
    tree = ast.parse(program.text)
    changes, kept = _smaller(tree), None
    while True:
        try:
            changes.send(kept)
        except StopIteration:
            return program
        candidate = program._replace(text=ast.unparse(tree) + "\n")
        if kept := candidate.text == program.text or disagrees(candidate):
            program = candidate
