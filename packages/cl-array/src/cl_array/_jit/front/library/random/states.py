"""A generator's state as arrays, which a region takes as hidden inputs, and which are saved after it."""

from __future__ import annotations

import random
from typing import Any

import numpy as np

_HALF = 1 << 64


class State:
    """Making one raises TypeError if the generator uses another algorithm."""

    words: Any
    spare: Any
    """Whether a normal deviate is left over from the last pair, and its value."""

    def __init__(self, generator: Any) -> None:
        self.generator = generator

    def save(self) -> None:
        """Give the generator the state that the arrays hold now."""
        raise NotImplementedError


class LegacyState(State):
    """Of `np.random`, or a RandomState: the 624 words of MT19937, and the position among them."""

    def __init__(self, generator: np.random.RandomState) -> None:
        super().__init__(generator)
        found: Any = generator.get_state(legacy=False)
        if found["bit_generator"] != "MT19937":
            raise TypeError(found["bit_generator"])
        self.words = np.append(found["state"]["key"], np.uint32(found["state"]["pos"]))
        self.spare = np.array([found["has_gauss"], found["gauss"]], float)

    def save(self) -> None:
        *key, position = self.words.tolist()
        self.generator.set_state(("MT19937", key, position, int(self.spare[0]), float(self.spare[1])))


class PythonState(State):
    """Of `random`, or a Random, which is MT19937 too."""

    def __init__(self, generator: random.Random) -> None:
        super().__init__(generator)
        self._version, words, spare = generator.getstate()
        self.words, self.spare = np.array(words, np.uint32), np.array([spare is not None, spare or 0], float)

    def save(self) -> None:
        spare = float(self.spare[1]) if self.spare[0] else None
        self.generator.setstate((self._version, tuple(self.words.tolist()), spare))


class PermutedState(State):
    """Of `default_rng()`: the halves of PCG64's state and increment, then any 32 bits that are left over."""

    def __init__(self, generator: np.random.Generator) -> None:
        super().__init__(generator)
        if type(generator.bit_generator) is not np.random.PCG64:
            raise TypeError(type(generator.bit_generator).__name__)
        self._found: Any = generator.bit_generator.state
        halves = [half for name in ("state", "inc") for half in divmod(self._found["state"][name], _HALF)]
        self.words = np.array([*halves, self._found["has_uint32"], self._found["uinteger"]], np.uint64)

    def save(self) -> None:
        high, low, _, _, self._found["has_uint32"], self._found["uinteger"] = self.words.tolist()
        self._found["state"]["state"] = high * _HALF + low
        self.generator.bit_generator.state = self._found


STATES: dict[type, type[State]] = {
    np.random.RandomState: LegacyState,
    random.Random: PythonState,
    np.random.Generator: PermutedState,
}
