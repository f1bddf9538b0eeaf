"""The methods of generators. Functions such as `np.random.rand` are methods of a hidden one."""

from __future__ import annotations

import operator
import random
from typing import Any

import numpy as np

from cl_array._jit.front import numbers
from cl_array._jit.front.library import creation
from cl_array._jit.front.library.random import recipes
from cl_array._jit.front.library.random.states import STATES, source_of
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Method, Outside, Unsupported, Value
from cl_array._jit.ir.expressions import FALSE, ONE, TRUE, ZERO, Expr, const, product

_LARGEST_ARRAY = 64
_UNIT = const(1.0)


def _left_to_python(reason: str) -> Unsupported:
    return Unsupported(f"it draws {reason}", library=True)


def _array(t: Tracer, generator: Outside, name: str) -> Value:
    """One of the arrays of a generator's state."""
    inputs = t.inputs
    for other in inputs.generators:
        inputs.expect(f"({generator.path} is {other.path}) is {generator.object is other.object}")
        if generator.object is not other.object:
            is_shared, source = (
                source_of(generator.object) is source_of(other.object),
                inputs.constant(source_of),
            )
            inputs.expect(f"({source}({generator.path}) is {source}({other.path})) is {is_shared}")
            if is_shared:
                raise _left_to_python("from two generators that have one bit generator")
    state = next(
        (each for other, each in inputs.generators.items() if other.object is generator.object), None
    )
    if state is None:
        cls = STATES[type(generator.object)]
        try:
            found = cls(generator.object)
        except TypeError as error:
            raise _left_to_python(f"from {error}") from None
        state = inputs.generators[generator] = inputs.reach(
            f"{inputs.constant(cls)}({generator.path})", found, ""
        )
    part = inputs.attribute(state, name)
    part.label = "random state"
    view = inputs.take(part)
    inputs.hidden.add(view.buffer)
    return view


def _draw(t: Tracer, generator: Outside, recipe: Any, *parameters: Value) -> Value:
    return t.call(recipe, *_arguments(t, generator, recipe, parameters))


def _arguments(
    t: Tracer, generator: Outside, recipe: Any, parameters: tuple[Value, ...]
) -> tuple[Value, ...]:
    if not all(isinstance(each, Expr) and each.kind.family != "c" for each in parameters):
        raise _left_to_python("with parameters that are not real numbers")
    names = ("words", "spare") if recipe in (recipes.normal, recipes.python_normal) else ("words",)
    return *(_array(t, generator, name) for name in names), *parameters


def _sized(t: Tracer, generator: Outside, size: Value, cls: Any, recipe: Any, *parameters: Value) -> Value:
    """One number of a class, or a small array. NumPy fills a large one as fast as a kernel could."""
    if size is None:
        return t.call(cls, _draw(t, generator, recipe, *parameters))
    shape = creation.shape_of(t, size)
    if not t.facts.holds(_LARGEST_ARRAY - product(shape)):
        raise _left_to_python(f"an array that may have over {_LARGEST_ARRAY} numbers")
    arguments = _arguments(t, generator, recipe, parameters)
    return t.call(recipes.filled, recipe, arguments, shape, product(shape), np.dtype(cls))


def _ends(t: Tracer, first: Value, second: Value) -> list[Expr]:
    ends = (ZERO, first) if second is None else (first, second)
    if not all(isinstance(each, Expr) and each.kind.family == "i" for each in ends):
        raise _left_to_python("between ends that are not integers")
    return [numbers.to_int(t, each) for each in ends]


def _random(t: Tracer, generator: Outside, size: Value = None) -> Value:
    return _sized(t, generator, size, float, recipes.unit)


def _uniform(
    t: Tracer, generator: Outside, low: Value = ZERO, high: Value = ONE, size: Value = None
) -> Value:
    is_ordered = TRUE if type(generator.object) is np.random.Generator else FALSE
    return _sized(t, generator, size, float, recipes.uniform, low, high, is_ordered)


def _normal(
    t: Tracer, generator: Outside, loc: Value = ZERO, scale: Value = ONE, size: Value = None
) -> Value:
    return _sized(t, generator, size, float, recipes.normal, loc, scale)


def _exponential(t: Tracer, generator: Outside, scale: Value = ONE, size: Value = None) -> Value:
    return _sized(t, generator, size, float, recipes.exponential, scale)


def _randint(t: Tracer, generator: Outside, low: Value, high: Value = None, size: Value = None) -> Value:
    return _sized(t, generator, size, int, recipes.masked_integer, *_ends(t, low, high))


def _integers(t: Tracer, generator: Outside, low: Value, high: Value = None, size: Value = None) -> Value:
    return _sized(t, generator, size, np.int64, recipes.scaled_integer, *_ends(t, low, high))


def _randrange(t: Tracer, generator: Outside, start: Value, stop: Value = None) -> Value:
    return _draw(t, generator, recipes.python_integer, *_ends(t, start, stop))


_MEANINGS: dict[type, dict[str, Any]] = {
    np.random.RandomState: {
        "random": _random,
        "random_sample": _random,
        "rand": lambda t, generator, *shape: _random(t, generator, shape or None),
        "uniform": _uniform,
        "normal": _normal,
        "standard_normal": lambda t, generator, size=None: _normal(t, generator, size=size),
        "randn": lambda t, generator, *shape: _normal(t, generator, size=shape or None),
        "exponential": _exponential,
        "randint": _randint,
    },
    np.random.Generator: {"random": _random, "uniform": _uniform, "integers": _integers},
    random.Random: {
        "random": lambda t, generator: _random(t, generator),
        "uniform": lambda t, generator, a, b: _draw(t, generator, recipes.python_uniform, a, b),
        "expovariate": lambda t, generator, lambd: _draw(t, generator, recipes.python_exponential, lambd),
        "gauss": lambda t, generator, mu=ZERO, sigma=_UNIT: _draw(
            t, generator, recipes.python_normal, mu, sigma
        ),
        "randrange": _randrange,
        "randint": lambda t, generator, a, b: _randrange(
            t, generator, a, numbers.operate(t, operator.add, _ends(t, a, b)[1], ONE)
        ),
    },
}


def is_generator(value: object) -> bool:
    """Whether an object is one of NumPy's or Python's own generators."""
    return type(value) in STATES


def method(t: Tracer, generator: Outside, name: str) -> Method:
    """`generator.name`."""
    meaning = _MEANINGS[type(generator.object)].get(name)
    if meaning is None or not t.loop_depth or "fp64" not in t.device.features:
        raise Unsupported(f"it calls {name}()", library=True)
    return Method(meaning, generator, native=True)
