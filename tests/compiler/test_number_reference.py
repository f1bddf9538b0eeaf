"""docs/numbers.md lists exactly the functions and attributes that numbers have in kernels."""

import builtins
import cmath
import math
import re
from pathlib import Path

import numpy as np

import cl_compiler as clc
from cl_compiler import _numbers
from cl_compiler._numbers.functions import attributes, scipy_special

PAGE = (Path(__file__).parents[2] / "docs/numbers.md").read_text(encoding="utf-8")
MODULES = {"builtins": builtins, "math": math, "cmath": cmath, "numpy": np, "cl_compiler": clc}
ROWS = {
    module: set(re.findall(r"`(\w+)`", names))
    for module, names in re.findall(
        r"^\| `([\w.]+)` \| (.*) \|$", PAGE.split("## Functions")[1], re.MULTILINE
    )
}


def test_the_table_of_functions_is_the_registry():
    registered = {id(function) for function in _numbers.meanings.entries}
    for name, module in MODULES.items():
        listed = {id(getattr(module, each)) for each in ROWS[name] if hasattr(module, each)}
        assert not {each for each in ROWS[name] if id(getattr(module, each, None)) not in registered} - {
            "fma"
        }
        assert not {each for each, value in vars(module).items() if id(value) in registered - listed}
    assert ROWS["scipy.special"] == set(scipy_special.EMITTERS)


def test_the_list_of_attributes_is_the_registry():
    paragraph = PAGE.split("Numbers also have these attributes")[1].split("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", paragraph)) == {*attributes.PROPERTIES, *attributes.METHODS}
