"""The public names and signatures are those that are pinned. Run this file to pin them again."""

import dis
import importlib
import importlib.util
import inspect
import itertools
import re
import types
import typing
from pathlib import Path

import pytest

PINNED = Path(__file__).with_name("public_names.txt")
PACKAGES = ("cl_core", "cl_compiler", "cl_array", "cl_ka_ext")
NOT_CONSTRUCTED_BY_USERS = {"CompiledKernel", "Device", "Event", "Kernel", "Platform", "Profile", "Staging"}


def public_modules():
    for package in PACKAGES:
        root = Path(importlib.util.find_spec(package).origin).parent
        for path in sorted(root.rglob("*.py")):
            parts = [part for part in path.relative_to(root).with_suffix("").parts if part != "__init__"]
            if not any(part.startswith("_") for part in parts):
                yield ".".join([package, *parts])


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith(PACKAGES)


class Text(str):
    __repr__ = str.__str__


def signature(function):
    """What callers rely on: the parameters' names, kinds and defaults."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        if default is not parameter.empty and re.search(r"<.*>", repr(default)):
            default = Text(getattr(default, "__name__", "..."))
        if not parameter.name.startswith("_"):
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters))


def members(cls):
    """A class's methods and attributes, with the fields that its instances are given."""
    found = {}
    for base in filter(is_ours, cls.__mro__[::-1]):
        found |= dict.fromkeys(inspect.get_annotations(base))
        if isinstance(initialiser := vars(base).get("__init__"), types.FunctionType):
            steps = itertools.pairwise(dis.get_instructions(initialiser))
            found |= {
                store.argval: None
                for owner, store in steps
                if store.opname == "STORE_ATTR" and owner.argrepr.split(", ")[-1] == "self"
            }
        found |= {key: getattr(member, "__func__", member) for key, member in vars(base).items()}
    constructed = is_ours(found.get("__init__")) and cls.__name__ not in NOT_CONSTRUCTED_BY_USERS
    special = {"__call__", "__init__"} if constructed else {"__call__"}
    return sorted((key, member) for key, member in found.items() if key in special or not key.startswith("_"))


def describe(name, thing):
    if not (is_ours(thing) and callable(thing)) or typing.get_origin(thing):
        yield name
    elif not isinstance(thing, type):
        yield name + signature(thing)
    else:
        bases = [base.__name__ for base in thing.__mro__[1:] if issubclass(base, Exception)]
        yield f"{name} < {', '.join(bases)}" if bases else name
        for key, member in members(thing):
            yield f"{name}.{key}" + (signature(member) if isinstance(member, types.FunctionType) else "")


def surface(module_name):
    module = importlib.import_module(module_name)
    return [line for name in sorted(module.__all__) for line in describe(name, getattr(module, name))]


def pinned():
    sections = [section.splitlines() for section in PINNED.read_text().strip().split("\n\n")]
    return {heading.strip("[]"): lines for heading, *lines in sections}


def test_the_public_modules():
    assert list(public_modules()) == list(pinned())


@pytest.mark.parametrize("module", list(public_modules()))
def test_the_names_and_signatures_of(require, module):
    if module == "cl_array.dask":
        require(importlib.util.find_spec("distributed"), "dask")
    assert surface(module) == pinned()[module]


if __name__ == "__main__":
    PINNED.write_text(
        "\n\n".join("\n".join([f"[{name}]", *surface(name)]) for name in public_modules()) + "\n"
    )
