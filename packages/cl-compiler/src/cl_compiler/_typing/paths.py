"""How a launch finds each host object that a kernel depends on, and what it must check about it."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any

import numpy as np


class Step(enum.Enum):
    """The last link of a path: how its object is found from its parent's."""

    ARGUMENT = "the launch's argument at position `key`"
    OBJECT = "the object `key` itself"
    ATTRIBUTE = "getattr(parent, key)"
    ITEM = "parent[key]"
    CALL = "key(parent)"


@dataclass(eq=False, slots=True)
class Path:
    """A chain of attributes and items that leads to an object. Each exists once in a compilation."""

    step: Step
    key: Any
    label: str
    """What the user calls the object, such as `problem.params.table`."""
    parent: Path | None = None
    children: dict[tuple[Step, Any], Path] = field(default_factory=dict)

    def child(self, step: Step, key: Any, label: str | None = None) -> Path:
        """The path one step further."""
        if (step, key) not in self.children:
            if label is None:
                label = f"{self.label}.{key}" if step is Step.ATTRIBUTE else f"{self.label}[{key!r}]"
            self.children[step, key] = Path(step, key, label, self)
        return self.children[step, key]

    @property
    def is_argument(self) -> bool:
        """Whether it starts at an argument of the launch."""
        return self.step is Step.ARGUMENT or (self.parent is not None and self.parent.is_argument)


class Test(enum.Enum):
    """What a precondition on a host object checks."""

    IDENTITY = "object is expected"
    TYPE = "type(object) is expected"
    VALUE = "same(object, expected)"
    LENGTH = "len(object) == expected"
    LACKS = "expected not in object"


@dataclass(frozen=True, slots=True)
class Precondition:
    """A test of a host object that a launch must pass to use the compiled code."""

    path: Path
    test: Test
    expected: Any


def same(left: Any, right: Any) -> bool:
    """Whether two constants give the same code. Unlike ==, this tells 1 from 1.0 and 0.0 from -0.0."""
    if left is right:
        return True
    if type(left) is not type(right):
        return False
    if isinstance(left, (tuple, list)):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, (float, complex, np.inexact)):
        return np.asarray(left).tobytes() == np.asarray(right).tobytes()
    return bool(left == right)
