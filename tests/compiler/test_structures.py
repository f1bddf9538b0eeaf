"""Tuples, NamedTuples, dataclasses, enums and NumPy records inside kernels."""

import dataclasses
import enum
import math
from typing import NamedTuple

import numpy as np
import pytest

import cl_compiler as clc
from compiler.cpython_oracle import agree, f32, i32, zeros

pytestmark = pytest.mark.usefixtures("target")


class Span(NamedTuple):
    low: float
    high: float = 10.0

    def width(self):
        return self.high - self.low


@dataclasses.dataclass(frozen=True)
class Vector:
    x: float
    y: float = 0.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    @property
    def length(self):
        return math.hypot(self.x, self.y)

    @classmethod
    def diagonal(cls, size):
        return cls(size, size)


@dataclasses.dataclass
class Problem:
    table: np.ndarray
    limits: tuple
    steps: int

    def look_up(self, i):
        return self.table[i] * self.limits[0].width() + self.limits[1].x

    @property
    def first(self):
        return self.table[0]

    @clc.kernel
    def advance(self, amount):
        self.table[clc.global_id()] += amount * self.steps


class Mode(enum.Enum):
    IDLE = "idle"
    RUN = "run"
    STOP = "stop"


class Level(enum.IntEnum):
    LOW = 2
    HIGH = 7


def test_named_tuples():
    def use(span, a, out):
        own = Span(a[0])
        for x in a:
            own = own._replace(high=own.high + x)
        low, high = own
        out[:] = span.width(), own.width(), low, high, own[1], own == span, span == (1.0, 3.0)

    agree(use, Span(1.0, 3.0), f32(1, 2, 4), zeros(7))


def test_dataclasses_with_methods_and_operators():
    def use(start, a, out):
        position = start
        for x in a:
            position = position + 2 * Vector.diagonal(x) if x > 1 else dataclasses.replace(position, y=x)
        out[:] = position.x, position.y, position.length, position == start, isinstance(position, Vector)

    agree(use, Vector(1.0, 2.0), f32(1, 2, 4), zeros(5), rtol=1e-6)


def test_arguments_nest_and_hold_arrays():
    def use(problem, out):
        i = clc.global_id()
        out[i] = problem.look_up(i) + problem.steps
        problem.table[i] = -1

    agree(use, Problem(f32(1, 2, 3), (Span(1.0), Vector(0.5)), 4), zeros(3), size=3)


def test_a_property_sees_what_the_kernel_wrote():
    def use(problem):
        problem.table[0] = 5
        problem.table[1] = problem.first

    agree(use, Problem(f32(1, 2), (), 0))


def test_a_method_can_be_a_kernel():
    problem = Problem(f32(1, 2), (), 3)
    problem.advance(2, global_size=2)
    assert problem.table.tolist() == [7, 8]


@pytest.mark.parametrize("mode", [Mode.IDLE, Mode.RUN])
def test_enums(mode):
    def use(mode, a, out):
        i = clc.global_id()
        state = mode
        if a[i] > 5:
            state = Mode.STOP
        level = Level(a[i])
        out[i] = (
            state is Mode.RUN,
            state == Mode.STOP,
            state in (Mode.IDLE, Mode.STOP),
            level + 1,
            level.value,
        )

    agree(use, mode, i32(2, 7), zeros(2, 5, dtype=int), size=2)


@pytest.mark.parametrize("align", [False, True])
def test_records_packed_and_aligned(align, device):
    real = "f8" if "fp64" in device.features else "f4"
    dtype = np.dtype([("flag", "u1"), ("mass", real), ("cell", "i2", 3)], align=align)

    def update(a):
        record = a[clc.global_id()]
        record["mass"] = record["mass"] * 2 + record["flag"]
        record["cell"][1] -= record["cell"].sum()
        record["flag"] += 1

    a = np.array([(k, k + 0.5, (k, -k, 300 * k)) for k in range(5)], dtype)
    agree(update, a, size=5)


def test_records_are_references_and_nest():
    point = np.dtype([("x", "f4"), ("y", "f2")])
    dtype = np.dtype([("id", "i8"), ("at", point), ("wave", "c8"), ("on", "?")])

    def update(a, b, extra):
        first, same = a[0], a[0]
        first["at"]["x"] = 9
        b[0] = same
        saved = a[1].copy()
        a[1] = (7, (1.5, 2.5), 1j, True)
        b[1] = saved
        b["id"][2] = int(a["at"]["y"][1]) + extra["id"]
        a[2] = extra

    a = np.array([(k, (k, -k), k - 2j, k % 2) for k in range(1, 4)], dtype)
    agree(update, a, np.zeros(3, dtype), a[1].copy())


def test_scalars_of_every_kind_are_arguments():
    def store(out, *values):
        for k, value in enumerate(values):
            out[k] = value

    values = (True, -3, 2.5, 1 - 2j, np.True_, np.int8(-4), np.uint64(9), np.float16(1.5), np.complex64(3j))
    agree(store, zeros(9, dtype=np.complex64), *values)


def test_none_and_strings_choose_code():
    def use(out, extra, how):
        out[0] = 1 if extra is None else extra[0]
        out[1] = 2 if how == "double" else 3

    agree(use, zeros(2), None, "double")
    agree(use, zeros(2), f32(5), "triple")
