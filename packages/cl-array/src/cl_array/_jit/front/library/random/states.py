"""A generator's state as arrays, which a region takes as hidden inputs. They are filled only for a run."""

from __future__ import annotations

import functools
import operator
import os
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

_HALF = 1 << 64
_TWISTER_WORDS = 625
_Result = TypeVar("_Result")


def source_of(generator: Any) -> Any:
    """The object that holds a generator's bits. Several of NumPy's generators may have the same one."""
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator
    return getattr(generator, "_bit_generator", generator)


class State:
    """Making one raises TypeError if the generator uses another algorithm."""

    def __init__(self, generator: Any, algorithm: type, words: Any) -> None:
        self.generator, self.source, self.words = generator, source_of(generator), words
        if type(self.source) is not algorithm:
            raise TypeError(type(self.source).__name__)
        self.spare = np.zeros(2)
        """Whether a normal deviate is left over from the last pair, and its value."""
        self._before = self.words, self.spare

    def _load(self) -> None:
        raise NotImplementedError

    def _save(self) -> None:
        raise NotImplementedError

    def lend(self, work: Callable[[], _Result]) -> _Result:
        """Let some work draw from the arrays. Meanwhile other threads wait, as for any draw of NumPy's."""
        with self.source.lock:
            return self._exchanged(work)

    def _exchanged(self, work: Callable[[], _Result]) -> _Result:
        self._load()
        self._before = self.words.copy(), self.spare.copy()
        try:
            return work()
        finally:
            self._save()

    def rewind(self) -> None:
        """Take back the draws of the last work, unless another thread has drawn since."""
        before, after = self._before, (self.words.copy(), self.spare.copy())

        def restore() -> None:
            if all(map(np.array_equal, self._before, after)):
                self.words[:], self.spare[:] = before

        self.lend(restore)


class LegacyState(State):
    """Of `np.random`, or a RandomState: the 624 words of MT19937, and the position among them."""

    def __init__(self, generator: np.random.RandomState) -> None:
        super().__init__(generator, np.random.MT19937, np.empty(_TWISTER_WORDS, np.uint32))

    def _load(self) -> None:
        _, self.words[:-1], self.words[-1], self.spare[0], self.spare[1] = self.generator.get_state()

    def _save(self) -> None:
        *key, position = self.words.tolist()
        self.generator.set_state(("MT19937", key, position, int(self.spare[0]), float(self.spare[1])))


class PythonState(State):
    """Of `random`, or a Random, which is MT19937 too.

    It has no lock. So during the work it gets a fresh seed, and keeps that if another thread draws from it.
    """

    def __init__(self, generator: random.Random) -> None:
        super().__init__(generator, random.Random, np.empty(_TWISTER_WORDS, np.uint32))
        self._twister: Any = super(random.Random, generator)

    def lend(self, work: Callable[[], _Result]) -> _Result:
        return self._exchanged(work)

    def _load(self) -> None:
        get, seed = (
            self._twister.getstate,
            functools.partial(self._twister.seed, int.from_bytes(os.urandom(16))),
        )
        forget = functools.partial(setattr, self.generator, "gauss_next", None)
        steps = get, functools.partial(getattr, self.generator, "gauss_next"), forget, seed, get
        # No bytecode runs between these calls, so no other thread does.
        self.words[:], spare, _, _, self._stand_in = map(operator.call, steps)
        self.spare[:] = spare is not None, spare or 0

    def _save(self) -> None:
        if self._twister.getstate() == self._stand_in:
            self._twister.setstate(tuple(self.words.tolist()))
            self.generator.gauss_next = float(self.spare[1]) if self.spare[0] else None


class PermutedState(State):
    """Of `default_rng()`: the halves of PCG64's state and increment, then any 32 bits that are left over."""

    def __init__(self, generator: np.random.Generator) -> None:
        super().__init__(generator, np.random.PCG64, np.empty(6, np.uint64))

    def _load(self) -> None:
        self._found = found = self.source.state
        halves = [half for name in ("state", "inc") for half in divmod(found["state"][name], _HALF)]
        self.words[:] = np.array([*halves, found["has_uint32"], found["uinteger"]], np.uint64)

    def _save(self) -> None:
        high, low, _, _, self._found["has_uint32"], self._found["uinteger"] = self.words.tolist()
        self._found["state"]["state"] = high * _HALF + low
        self.source.state = self._found


def drawing(states: Sequence[State], work: Callable[[], _Result]) -> _Result:
    """Lend some states to work. All threads lock them in the same order."""
    for state in sorted(states, key=lambda each: id(each.source)):
        work = functools.partial(state.lend, work)
    return work()


STATES: dict[type, type[Any]] = {
    np.random.RandomState: LegacyState,
    random.Random: PythonState,
    np.random.Generator: PermutedState,
}
