"""Show a source position, and the calls that led to it, in a message."""

from __future__ import annotations

from cl_compiler._ir.types import Position


def user_position(position: Position | None) -> Position | None:
    """The innermost position of a call chain that lies in the user's code, else the innermost."""
    found = position
    while found is not None and found.internal:
        found = found.caller
    return found or position


def describe(problem: str, position: Position | None, remedy: str = "") -> str:
    """Lay out a message: the problem, the user's call chain with a caret under its end, and the remedy."""
    lines: list[str] = []
    innermost = frame = user_position(position)
    while frame is not None:
        if frame is innermost or not frame.internal:
            entry = [f'  File "{frame.file}", line {frame.line}, in {frame.function}']
            if text := frame.text.strip():
                entry.append(f"    {text}")
                if frame is innermost and frame.end > frame.start:
                    indent = len(frame.text) - len(frame.text.lstrip())
                    entry.append(" " * (4 + frame.start - indent) + "^" * (frame.end - frame.start))
            lines[:0] = entry
        frame = frame.caller
    return "\n".join([problem, *lines, remedy] if remedy else [problem, *lines])
