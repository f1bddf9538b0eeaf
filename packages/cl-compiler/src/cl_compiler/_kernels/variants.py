"""All the compiled variants of one kernel, and the search for one that fits a launch."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import types
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np

import cl_core as cl
from cl_compiler import _pipeline
from cl_compiler._errors import CompileError
from cl_compiler._kernels.variant import Variant
from cl_compiler._launch.generate import OTHER, LaunchFunction, WaitFor
from cl_compiler._launch.planner import Shape, Size, check_rank, sizes
from cl_compiler._launch.signature import Signature
from cl_compiler._typing.draft import Options
from cl_compiler._typing.layout import digest
from cl_compiler._typing.paths import Test
from cl_core.extend import new_lock, view_of

_MOST_VARIANTS = 1024
_MOST_SPECIALISED = 6
"""How many variants may differ only in their preconditions on sizes. The next one has none."""
_MOST_CONSTANTS = 2
_CHANGES_OF_CAPTURED = 5
_CHANGES_OF_ARGUMENT = 32
_PLAIN_KEYS = (int, float, str, type, np.dtype, np.ufunc)


def _kind(value: Any, depth: int = 0) -> object:
    """A cheap cache key for an argument. Two arguments that one variant accepts have the same key."""
    if isinstance(value, tuple):
        return tuple([_kind(item, depth + 1) for item in value]) if depth < 2 else tuple
    if isinstance(value, (int, float)):
        return type(value)
    if isinstance(value, types.FunctionType):
        return id(value.__code__)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim
    view = view_of(value)
    return type(value) if view is None else (view.memo or digest(view))[0]


def _misses(*launch: Any) -> int:
    return OTHER


class Variants:
    """The compiled variants of one function with one set of options."""

    def __init__(self, function: types.FunctionType, options: Options) -> None:
        self.function, self.options = function, options
        self.signature = Signature(function)
        self.count = 0
        self.latest: tuple[str | None, LaunchFunction, Variant | None] = (None, _misses, None)
        """Where a new launch site starts: the target last asked for, a launch function, and its variant."""
        self._variants: dict[Hashable, list[Variant]] = {}
        self._changes: collections.Counter[str] = collections.Counter()
        self._compiling = new_lock()

    def launch(
        self,
        arguments: tuple[Any, ...],
        global_size: Size,
        local_size: Size | None,
        wait_for: WaitFor,
        target: str | None,
        previous: Variant | None,
        miss: int,
    ) -> tuple[cl.Event, Variant]:
        """Launch with a variant that fits, or a new one. `miss` says why the `previous` one did not fit."""
        rank = check_rank(len(sizes(global_size, "global_size")))
        for variant in self._variants.get(self._key(arguments, rank, target), []):
            outcome = variant.launch(arguments, global_size, local_size, wait_for)
            if not isinstance(outcome, int):
                break
        else:
            variant = self.find(arguments, rank, target, (global_size, local_size))
            if previous is not None and miss != OTHER:
                self._note_change(previous, miss)
            outcome = variant.launch(arguments, global_size, local_size, wait_for)
            if isinstance(outcome, int):
                preconditions = variant.lowered.translation.inputs.preconditions
                subject = "something" if outcome == OTHER else f"`{preconditions[outcome].path.label}`"
                raise RuntimeError(
                    f"{self.function.__name__}() depends on {subject}, which changes each time it is read"
                )
        return outcome, variant

    def simulate(
        self, arguments: tuple[Any, ...], shape: Shape, wait_for: WaitFor, target: str | None
    ) -> cl.Event:
        """Run a launch in CPython, once it has compiled."""
        from cl_compiler._simulator import launching  # Only programs that simulate pay for loading it.

        rank = check_rank(len(sizes(shape[0], "global_size")))
        variant = self.find(arguments, rank, target, shape)
        return launching.launch(
            self.function,
            variant.lowered,
            variant.largest_group,
            self.options.library,
            arguments,
            *shape,
            wait_for,
        )

    def _key(self, arguments: tuple[Any, ...], rank: int, target: str | None) -> Hashable:
        constants = [value for value in self.signature.constants(arguments) if isinstance(value, _PLAIN_KEYS)]
        return rank, target, *map(_kind, arguments), *map(hash, constants)

    def _varying(self, key: Hashable, arguments: tuple[Any, ...]) -> frozenset[str]:
        """The captured numbers that keep changing, which a library's kernel therefore takes as parameters.

        The author of a kernel gets a warning to pass them as arguments. The user of a library cannot do that.
        """
        if not self.options.library:
            return frozenset()
        misses = collections.Counter(each.changed_number(arguments) for each in self._variants.get(key, []))
        return frozenset(label for label, count in misses.items() if label and count >= _MOST_CONSTANTS)

    def _lower(
        self, key: Hashable, arguments: tuple[Any, ...], rank: int, shape: Shape | None = None
    ) -> _pipeline.Lowered:
        if self.signature.code is not self.function.__code__:  # A reloader has replaced the code.
            self.signature = Signature(self.function)
        described = self.signature.describe(arguments)
        if varying := self._varying(key, arguments):
            options = dataclasses.replace(self.options, varying=varying)
            with contextlib.suppress(CompileError):  # The code may need a constant, as an array's size.
                return _pipeline.lower(_pipeline.translate(self.function, described, options, rank), shape)
        return _pipeline.lower(_pipeline.translate(self.function, described, self.options, rank), shape)

    def find(self, arguments: tuple[Any, ...], rank: int, target: str | None, shape: Shape) -> Variant:
        """A variant that accepts a launch, compiled now if there is none."""
        key = self._key(arguments, rank, target)
        with self._compiling:
            alike = [variant for variant in self._variants.get(key, []) if variant.fits(arguments)]
            for variant in alike:
                if variant.accepts(arguments, shape):
                    return variant
            if len(alike) < _MOST_SPECIALISED:
                variant = self._keep(
                    key, Variant(self._lower(key, arguments, rank, shape), len(arguments), target)
                )
                # The preconditions came from a guess of the group size, which the built kernel may limit.
                if variant.accepts(arguments, shape) or not variant.fits(arguments):
                    return variant
            return self._keep(key, Variant(self._lower(key, arguments, rank), len(arguments), target))

    def _keep(self, key: Hashable, variant: Variant) -> Variant:
        # Lists are replaced, never changed, since launches read them without the lock.
        others = self._variants.pop(key, [])
        self._variants[key] = (
            [variant, *others] if variant.lowered.preconditions.has_sample else [*others, variant]
        )
        self.count += 1
        if self.count > _MOST_VARIANTS:
            oldest = next(iter(self._variants))
            self._variants[oldest] = self._variants[oldest][:-1]
            self.count -= 1
            if not self._variants[oldest]:
                del self._variants[oldest]
        return variant

    def _note_change(self, variant: Variant, miss: int) -> None:
        precondition = variant.lowered.translation.inputs.preconditions[miss]
        if precondition.test is not Test.VALUE or (self.options.library and precondition.path.is_argument):
            return
        label, parameter = precondition.path.label, precondition.path.parent is None
        self._changes[label] += 1
        if self._changes[label] == (_CHANGES_OF_ARGUMENT if parameter else _CHANGES_OF_CAPTURED):
            remedy = "Drop its `Const` annotation." if parameter else "Pass it as an argument instead."
            problem = f"kernel {self.function.__name__}() keeps compiling, since `{label}` keeps changing."
            warnings.warn(f"{problem} {remedy}", RuntimeWarning, stacklevel=5)
