"""Random, well-typed expressions whose results are exact on every device.

An expression's class is found by evaluating its operation on samples, so NumPy's rules are not restated.
"""

import functools
import math
import random
import warnings
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
DOUBLE = (np.float64, float)
_INEXACT = (np.float16, np.float32, *DOUBLE)

_INTEGER_FORMS = (
    *("{0} + {1}", "{0} - {1}", "{0} * {1}") * 3,
    *("{0} & {1}", "{0} | {1}", "{0} ^ {1}", "{0} // ({1} | 1)", "{0} % ({1} | 1)"),
    *("{0} << ({1} & 7)", "{0} >> ({1} & 71)", "np.minimum({0}, {1})", "np.maximum({0}, {1})"),
    *("-{0}", "~{0}", "abs({0})", "{0} ** 2", "{0} // 4", "{0} % 8", "{0} // 3", "{0} % 7", "{0} >> 1"),
    *("{0} // -3", "{0} % -4", "{0} << 3", "{0} & 15", "np.sign({0})", "np.fmod({0}, {1})"),
)
_RISKY_FORMS = ("{0} // {1}", "{0} % {1}", "{0} << {1}", "{0} >> {1}", "divmod({0}, {1})[1]")
_FLOAT_FORMS = (
    *("{0} + {1}", "{0} - {1}", "{0} * {1}") * 3,
    *("-{0}", "abs({0})", "np.floor({0})", "np.rint({0})", "{0} * {0}", "{0} % {1}"),
    *("{0} / {1}", "np.sqrt({0})", "{0} // {1}"),
)
_INEXACT_IN_SINGLE = ("{0} / {1}", "np.sqrt({0})", "{0} // {1}")
_RELATIONS = ("<", "<=", ">", ">=", "==", "!=")


class Expression(NamedTuple):
    """Source text that needs no further brackets, and the class of its value."""

    text: str
    cls: type


class Source(NamedTuple):
    """An array that the kernel may read anywhere."""

    name: str
    cls: type
    rank: int


class Helper(NamedTuple):
    """A function of the program. The arrays `sources` come before its numbers."""

    name: str
    sources: tuple
    parameters: tuple
    results: tuple


@dataclass
class Scope:
    """What the code at one place may use."""

    numbers: dict = field(default_factory=dict)
    fixed: set = field(default_factory=set)
    """The numbers that must not be assigned, such as ids and counters."""
    counters: list = field(default_factory=list)
    """Python ints that make affine indices."""
    sources: list = field(default_factory=list)
    tuples: dict = field(default_factory=dict)
    smalls: dict = field(default_factory=dict)
    """The class and length of each small array."""
    closures: list = field(default_factory=list)

    def nested(self):
        """The scope of a body, whose own variables end with it."""
        return Scope(*(collection.copy() for collection in vars(self).values()))


def spell(cls):
    """The name of a class of numbers, in a generated program."""
    return "bool_" if cls is np.bool_ else cls.__name__


@functools.cache
def _result_class(form, classes):
    samples = {f"v{position}": cls(1) for position, cls in enumerate(classes)}
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="error"):
            result = eval(form.format(*samples), {"np": np, "math": math}, samples)
    except (TypeError, OverflowError, DeprecationWarning):
        return None
    return np.dtype(result.dtype.name).type if isinstance(result, np.generic) else type(result)


class Expressions:
    """The source of one program's expressions.

    `risk` is how often one is allowed to fail, and `sloppiness` how often an index is off by a little.
    """

    def __init__(self, seed, fp64):
        self.random = random.Random(seed)
        self.fp64 = fp64
        self.risk = self.random.choice([0, 0, 0.03, 0.1, 0.3])
        self.sloppiness = self.random.choice([0, 0, 0.1, 0.5])
        self.unguarded = random.Random(-seed)
        """Chooses the conversions that may raise. It is apart, so as not to shift the other choices."""
        self.helpers = []
        pool = [*INTEGERS, np.int32, np.int64, np.bool_, np.float16, np.float32, np.float32]
        self.dtypes = self.random.sample(pool + [np.float64] * 2 * fp64, self.random.randint(2, 5))
        self.classes = [*self.dtypes, int, int, bool, *[float] * fp64]

    def chance(self, probability):
        """True that often."""
        return self.random.random() < probability

    def pick(self, choices):
        """One of some choices."""
        return self.random.choice(list(choices))

    def cast(self, cls, expression):
        """The text of a conversion. Most go by way of a NumPy type, and so wrap rather than raise."""
        text, source = expression
        may_raise = source in (int, float) or (cls is int and source in (np.uint64, *_INEXACT))
        if may_raise and cls in (int, *INTEGERS) and cls is not source and not self.lets_raise():
            text = f"float64({text})" if source is float else text
            text = text if source is float and cls is not int else f"int64({text})"
        return f"{spell(cls)}({text})"

    def lets_raise(self):
        """Whether to leave a number that may not fit as it is."""
        return self.unguarded.random() < self.risk

    def typed(self, scope, cls, depth=2):
        """An expression of a given class."""
        for _ in range(3):
            found = self.any(scope, depth)
            if found.cls is cls:
                return found
        return Expression(self.cast(cls, found), cls)

    def any(self, scope, depth=2):
        """An expression that depends on the run."""
        if depth <= 0 or self.chance(0.12):
            return self._leaf(scope)
        makers = [self._arithmetic] * 6 + [self._element] * 3
        makers += [self.condition, self._choice, self._cast, self._call, self._affine_value, self._reduction]
        makers += [self._call] * len(scope.closures) + [self._generated] * self.chance(0.3)
        return self.pick(makers)(scope, depth - 1) or self._leaf(scope)

    def _leaf(self, scope):
        if scope.tuples and self.chance(0.15):
            name, classes = self.pick(scope.tuples.items())
            position = self.random.randrange(-len(classes), len(classes))
            return Expression(f"{name}[{position}]", classes[position])
        recent = list(scope.numbers.items())
        return Expression(*self.pick(recent[-4:] if self.chance(0.5) else recent))

    def _literal(self, other):
        if other.cls in _INEXACT and self.chance(0.6):
            return Expression(self.pick(["0.5", "(-1.5)", "0.0", "(-0.0)", "0.1", "3.0", "1e4"]), float)
        return Expression(str(self.pick([0, 1, 1, 2, 3, 5, 8, 31, 64, 127])), int)

    def _operands(self, scope, depth):
        """Two operands that meet in a type that the device has."""
        left = self.any(scope, depth)
        right = self._literal(left) if self.chance(0.3) else self.any(scope, depth)
        if not self.fp64 and np.result_type(left.cls(1), right.cls(1)) == np.float64:
            right = Expression(self.cast(left.cls, right), left.cls)
        return (right, left) if self.chance(0.2) else (left, right)

    def _arithmetic(self, scope, depth):
        left, right = self._operands(scope, depth)
        forms = _FLOAT_FORMS if {left.cls, right.cls} & set(_INEXACT) else _INTEGER_FORMS
        form = self.pick(_RISKY_FORMS if forms is _INTEGER_FORMS and self.chance(self.risk) else forms)
        if "{1}" not in form and left.text[0].isdigit() | (left.text[:2] == "(-" and left.text[2].isdigit()):
            left = right
        cls = _result_class(form, (left.cls, right.cls))
        if (
            cls is None
            or (cls in DOUBLE and not self.fp64)
            or (form in _INEXACT_IN_SINGLE and cls not in DOUBLE)
        ):
            return None
        if form.startswith("{0} //") | form.startswith("{0} %") and cls is float:
            return None  # CPython raises for a zero divisor, and a kernel follows NumPy.
        if cls in INTEGERS and "{1}" in form:
            left, right = (
                Expression(self.cast(cls, each), cls) if each.cls is int and not each.text.isdigit() else each
                for each in (left, right)
            )
        return Expression(f"({form.format(left.text, right.text)})", cls)

    def condition(self, scope, depth=1):
        """A comparison, or logic on several."""
        if depth > 0 and self.chance(0.3):
            left, right = (self.condition(scope, depth - 1) for _ in range(2))
            if self.chance(0.2):
                return Expression(f"(not {left.text})", bool)
            if left.cls is not right.cls:
                left, right = (Expression(f"bool({each.text})", bool) for each in (left, right))
            return Expression(f"({left.text} {self.pick(['and', 'or', '&', '|'])} {right.text})", left.cls)
        relation = self.pick(_RELATIONS)
        if self.chance(0.35):
            terms = [self.affine(scope) for _ in range(3)]
            tail = f" {self.pick(_RELATIONS)} {terms[2]}" if self.chance(0.3) else ""
            return Expression(f"({terms[0]} {relation} {terms[1]}{tail})", bool)
        if self.chance(0.15):
            return Expression(f"({self.affine(scope)} % {self.pick([2, 3, 4])} {relation} 1)", bool)
        left, right = self._operands(scope, depth)
        return Expression(
            f"({left.text} {relation} {right.text})", _result_class("{0} < {1}", (left.cls, right.cls))
        )

    def _choice(self, scope, depth):
        first = self.any(scope, depth)
        second = self.typed(scope, first.cls, depth)
        forms = ["({1} if {0} else {2})"] * 3 + ["min({1}, {2})", "max({1}, {2})", "({1} or {2})"]
        text = self.pick(forms).format(self.condition(scope, depth).text, first.text, second.text)
        return Expression(text, first.cls)

    def _cast(self, scope, depth):
        cls = self.pick(self.classes)
        return Expression(self.cast(cls, self.any(scope, depth)), cls)

    def call(self, scope, helper, depth=1):
        """The text of a call, if the scope has the helper's arrays."""
        if set(helper.sources) <= set(scope.sources):
            numbers = [
                self.affine(scope) if cls is int and self.chance(0.7) else self.typed(scope, cls, depth).text
                for cls in helper.parameters
            ]
            return f"{helper.name}({', '.join([source.name for source in helper.sources] + numbers)})"
        return None

    def _call(self, scope, depth):
        helpers = self.helpers + scope.closures * 2
        if helpers and (text := self.call(scope, helper := self.pick(helpers), depth)):
            position = self.random.randrange(len(helper.results))
            return Expression(f"{text}[{position}]" if helper.results[1:] else text, helper.results[position])
        return None

    def affine(self, scope):
        """A Python int that is mostly affine in ids and counters, and mostly small."""
        one, other = self.pick(scope.counters), self.pick(scope.counters)
        offset = self.random.randint(1, 4)
        forms = [one, one, f"{one} + {offset}", f"{one} - {offset}", f"{one} + {other}", f"{one} - {other}"]
        forms += [
            f"2 * {one} + {offset}",
            f"-1 - {one}",
            f"{offset} - {one}",
            f"{one} // 2",
            f"{one} % {offset}",
        ]
        forms += [f"({one} - {other}) // {offset}", f"max({one} - {offset}, 0)", f"min({one}, {other})"]
        forms += [f"abs({one} - {offset})", f"{one} >> 1", f"{one} & {offset}", f"{one} * ({other} % 3)"]
        if self.chance(self.risk):
            huge = self.pick([2**31, 2**32, 2**48, 2**62, 2**63 - 1])
            forms = [f"{one} * {huge}", f"{one} + {huge}", f"{one} * {other}", f"{one} * {huge} + {other}"]
        return f"({self.pick(forms)})"

    def _affine_value(self, scope, depth):
        return Expression(self.affine(scope), int)

    def index(self, scope, extent, depth=1):
        """An index for an axis whose length has the given text."""
        if self.chance(0.6) and not extent.isdigit():
            if self.chance(0.15):
                last = self.pick([0, 2]) if self.chance(self.sloppiness) else 1
                return f"{extent} - {last} - {self.pick(scope.counters)}"
            return self.affine(scope) if self.chance(0.9) else str(self.random.randint(-2, 2))
        found = self.any(scope, depth)
        if self.chance(self.risk):
            return found.text if found.cls in (int, *INTEGERS) else f"int({found.text})"
        forms = ["{0} % {1}", "min(max({0}, 0), {1} - 1)", "{0} % {1} - {1}", "max(min({0}, {1} - 1), -{1})"]
        return self.pick(forms).format(self.cast(int, found), extent)

    def _element(self, scope, depth):
        if scope.smalls and self.chance(0.3):
            name, (cls, length) = self.pick(scope.smalls.items())
            known = self.chance(0.6)
            index = self.random.randrange(-length, length) if known else self.index(scope, str(length), depth)
            return Expression(f"{name}[{index}]", cls)
        if not scope.sources:
            return None
        name, cls, rank = self.pick(scope.sources)
        if rank == 1 and self.chance(0.2):
            index = self.affine(scope)
            guard = self.pick(["0 <= {0} < len({1})", "{0} < len({1})", "0 <= {0} <= len({1})", "{0} >= 0"])
            other = self.typed(scope, cls, 0).text
            return Expression(f"({name}[{index}] if {guard.format(index, name)} else {other})", cls)
        indices = [self.index(scope, f"{name}.shape[{axis}]", depth) for axis in range(rank)]
        return Expression(f"{name}[{self.pick([', ', ', ', '][']).join(indices)}]", cls)

    def _generated(self, scope, depth):
        """A reduction of a generator expression, which may be empty and may stop early."""
        inner, counter = scope.nested(), f"g{depth}"
        inner.numbers[counter] = int
        inner.counters += [counter] * 2
        span = self.pick(
            [f"range({self.affine(scope)} % 4)", "range(3)", f"({self.affine(scope)}, {self.affine(scope)})"]
        )
        clause = f"for {counter} in {span}" + f" if {self.condition(inner, 0).text}" * self.chance(0.3)
        if self.chance(0.5):
            return Expression(f"{self.pick(['any', 'all'])}({self.condition(inner, 0).text} {clause})", bool)
        cls = self.pick(self.dtypes)
        return Expression(f"{spell(cls)}(sum({self.typed(inner, cls, depth).text} {clause}))", cls)

    def _reduction(self, scope, depth):
        whole = [(name, cls) for name, (cls, _) in scope.smalls.items() if cls in INTEGERS]
        if whole:
            name, cls = self.pick(whole)
            summed = np.ones(1, cls).sum().dtype.type
            return self.pick([Expression(f"{name}.sum()", summed), Expression(f"({name} @ {name})", cls)])
        return Expression(f"len({self.pick(scope.sources).name})", int) if scope.sources else None
