"""A program as a file: its text, after a comment that says what it takes and the seed of its launches."""

import json

from fuzz.expressions import Source, spell
from fuzz.general import Program, Target
from fuzz.reference import CLASSES

_CLASSES = {**CLASSES, "int": int, "float": float, "bool": bool}


def dumps(program, seed):
    """The content of a program's file."""
    fields = {**program._asdict(), "seed": seed}
    text = fields.pop("text")
    return f"# {json.dumps(fields, default=spell)}\n{text}"


def loads(content):
    """The program in a file, and the seed of its launches."""
    header, text = content.split("\n", 1)
    fields = json.loads(header.removeprefix("#"))
    seed = fields.pop("seed")
    fields["sources"] = tuple(Source(name, _CLASSES[cls], rank) for name, cls, rank in fields["sources"])
    fields["targets"] = tuple(
        Target(name, _CLASSES[cls], tuple(owner), *rest) for name, cls, owner, *rest in fields["targets"]
    )
    fields["scalars"] = {name: _CLASSES[cls] for name, cls in fields["scalars"].items()}
    return Program(text, **fields), seed
