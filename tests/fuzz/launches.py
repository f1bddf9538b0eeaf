"""Random launches of a program: sizes, values, and arrays that lie between guard zones."""

import math
from typing import NamedTuple

import numpy as np

from fuzz.general import BINS
from fuzz.structures import COLUMNS

GUARD = 64
WIDE = False
"""Whether the last axis of each launch and group is long enough for vectors, with a tail."""


class Guarded(NamedTuple):
    """An array as a strided part of a larger one."""

    whole: np.ndarray
    padded: tuple
    cuts: tuple
    shortened: tuple = ()

    def part(self, whole):
        """The array itself, within a copy of the whole on the host or on a device."""
        return whole[GUARD:-GUARD].reshape(self.padded)[self.cuts][self.shortened]


class Launch(NamedTuple):
    """The arguments of one launch, by name, and its geometry."""

    arrays: dict
    scalars: dict
    global_size: tuple
    local_size: tuple | None
    twins: dict
    """For each argument that is one of `arrays` again, the name of that."""

    def arguments(self, arrays):
        """All the arguments, given copies of the arrays."""
        return {**arrays, **{name: arrays[twin] for name, twin in self.twins.items()}, **self.scalars}

    def with_extent(self, name, axis, extent):
        """The same launch, with one axis of one array cut short."""
        array = self.arrays[name]._replace(shortened=(*[slice(None)] * axis, slice(extent)))
        return self._replace(arrays={**self.arrays, name: array})

    def __str__(self):
        shapes = {name: array.part(array.whole).shape for name, array in self.arrays.items()}
        return f"global_size={self.global_size}, local_size={self.local_size}, {shapes}, {self.scalars}"


def _values(random, dtype, count):
    """Mostly small numbers, which make good indices, and some extremes."""
    numbers = random.integers(-6 * (dtype.kind != "u"), 12, count)
    if dtype.kind == "b":
        return numbers > 2
    if dtype.kind == "f":
        numbers = numbers * random.choice([1, 0.25, 0.1], count)
        edges = [-0.0, math.nan, math.inf, -math.inf, 300.5, 6e4, -6e4]
    else:
        info = np.iinfo(dtype)
        edges = [info.min, info.max, info.max // 2 + 1, info.max // 3, 64]
    rare = random.random(count) < random.choice([0, 0.03, 0.3])
    return np.where(rare, random.choice(np.array(edges, dtype), count), numbers.astype(dtype))


def _extreme(random):
    """A Python int that is small, or on either side of the end of one of NumPy's types."""
    if random.random() < 0.6:
        return int(random.integers(-2, 12))
    edge = int(random.choice([1, 1, -1])) * 2 ** int(random.choice([7, 8, 15, 16, 31, 32, 63]))
    return min(max(edge + int(random.integers(-1, 2)), -(2**63)), 2**63 - 1)


def _guarded(random, cls, shape, steps):
    padded = tuple(extent * abs(step) for extent, step in zip(shape, steps, strict=True))
    whole = _values(random, np.dtype(cls), math.prod(padded) + 2 * GUARD)
    return Guarded(whole, padded, tuple(slice(None, None, step) for step in steps))


def _owned_extent(random, form, size, roomy):
    """A length for which no two work-items own the same element, though some may own none."""
    needed = 2 * size if form.startswith("2") else size + (form in ("{0} + 1", "{1} - {0}"))
    extent = max(needed + int(random.integers(0, 3) if roomy else random.integers(-2, 2)), 2)
    while True:
        indices = [eval(form.format(item, extent)) for item in range(size)]
        owned = [index % extent for index in indices if -extent <= index < extent]
        if len(owned) == len(set(owned)):
            return extent
        extent += 1


def launches(program, seed):
    """A launch with room to spare, and one that is tight or tiny. Both have the same types and strides."""
    random = np.random.default_rng(seed)
    ranks = {source.name: source.rank for source in program.sources}
    ranks |= {target.name: program.rank + target.has_columns for target in program.targets}
    steps = {
        name: [int(random.choice([1, 1, 1, 1, 2, -1])) for _ in range(rank)] for name, rank in ranks.items()
    }
    twins = {target.name: target.twin for target in program.targets if target.twin}
    for style in ("roomy", "tight" if random.random() < 0.6 else "tiny"):
        most = 4 if style == "tiny" else (70, 10, 5)[program.rank - 1]
        size = [
            int(random.integers(most // 2 if style == "roomy" else 1, most + 1)) for _ in range(program.rank)
        ]
        local = [int(random.choice([1, 4, 8, 16] if program.rank == 1 else [1, 2, 4])) for _ in size]
        if WIDE and not program.cooperative:
            size = [*(min(each, 3) for each in size[:-1]), int(random.integers(17, 56))]
            local[-1] = int(random.choice([16, 19, 32, 64]))
        if program.cooperative:
            size = [-(-size[0] // local[0]) * local[0]]
        reach = {"roomy": 3 * max(size) + 20, "tight": max(size) + 1, "tiny": 4}[style]
        if program.serial:
            size = local = [1]
        arrays = {}
        for name, cls, rank in program.sources:
            shape = [max(reach + int(random.integers(-2, 3)), 2) for _ in range(rank)]
            arrays[name] = _guarded(random, cls, shape, steps[name])
        for name, cls, owner, has_columns, _ in (each for each in program.targets if not each.twin):
            shape = [_owned_extent(random, *pair, style == "roomy") for pair in zip(owner, size, strict=True)]
            arrays[name] = _guarded(random, cls, shape + [COLUMNS] * has_columns, steps[name])
        arrays["bins"] = _guarded(random, np.int32, [BINS], [1])
        scalars = {name: cls(_values(random, np.dtype(cls), 1)[0]) for name, cls in program.scalars.items()}
        if program.extreme:
            scalars = {name: _extreme(random) for name in scalars}
        if style != "tiny":
            scalars["shift"] = int(random.integers(-2, 6))
        chosen = program.cooperative or random.random() < 0.7
        yield Launch(arrays, scalars, tuple(size), tuple(local) if chosen else None, twins)
