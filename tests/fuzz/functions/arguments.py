"""The arguments of a generated function: their sizes, layouts and overlaps."""

import random
from typing import NamedTuple

import numpy as np

import cl_array as xp

_ROOM = 512
_VECTORS = {
    "apart": lambda pool, n: pool[100 : 100 + n],
    "same": lambda pool, n: pool[8 : 8 + n],
    "ahead": lambda pool, n: pool[9 : 9 + n],
    "behind": lambda pool, n: pool[6 : 6 + n],
    "reversed": lambda pool, n: pool[8 : 8 + n][::-1],
    "strided": lambda pool, n: pool[100 : 100 + 2 * n : 2],
    "row": lambda pool, n: pool[200 + n : 200 + 2 * n],
    "longer": lambda pool, n: pool[100 : 101 + n],
    "single": lambda pool, n: pool[100:101],
}
_MATRICES = {
    "apart": lambda pool, n: pool[350 : 350 + n * n].reshape(n, n),
    "fortran": lambda pool, n: pool[350 : 350 + n * n].reshape(n, n).T,
    "inner": lambda pool, n: pool[350 : 350 + n * (n + 1)].reshape(n, n + 1)[:, 1:],
    "same": lambda pool, n: pool[200 : 200 + n * n].reshape(n, n),
    "transposed": lambda pool, n: pool[200 : 200 + n * n].reshape(n, n).T,
}


class Call(NamedTuple):
    """One call. Its arrays, but for `idx`, are views of one pool, so a stray write shows."""

    dtype: str
    size: int
    b: str
    w: str
    n: int
    k: int
    x: str
    on_device: bool
    seed: int

    def make(self, on_device=False, dtype=None):
        """The pool and the arguments."""
        rng, size, dtype = np.random.default_rng(self.seed), self.size, np.dtype(dtype or self.dtype)
        pool = rng.integers(-4, 5, _ROOM).astype(dtype)
        idx = rng.integers(-size, max(size, 1), size)
        if size and self.seed % 16 == 0:
            idx[-1] = size
        if on_device:
            pool, idx = xp.asarray(pool), xp.asarray(idx)
        x = {"int": 2, "float": 1.5, "numpy": dtype.type(-2)}[self.x]
        vectors = pool[8 : 8 + size], _VECTORS[self.b](pool, size), pool[50 : 50 + size]
        matrices = _MATRICES["same"](pool, size), _MATRICES[self.w](pool, size)
        return pool, (*vectors, *matrices, idx, self.n, self.k, x)


def dtype_of(seed, has_doubles):
    """The dtype of a seed's arrays."""
    return ("float64" if has_doubles else "float32", "int64", "float32", "int32")[seed % 4]


def calls(seed, dtype, count):
    """Calls whose sizes and scalars all differ. Now and then the layouts change too."""
    rng = random.Random(f"calls {seed}")
    x = rng.choice(["int", "numpy", "float" if dtype.startswith("float") else "int"])
    on_device = rng.random() < 0.2
    b = w = "apart"
    for number in range(count):
        if rng.random() < (0.3 if number == 0 else 0.2):
            b, w = rng.choice([*_VECTORS, *list(_VECTORS)[:-2]]), rng.choice(["apart", *_MATRICES])
        size = rng.choice([0, 1, 2, 3, 4] if rng.random() < 0.06 * number else [5, 6, 7, 8, 9, 11])
        n, k = rng.choice([0, 1, 3, 4, 4, 12]), rng.choice([-1, 0, 0, 1, 1, 1, 2, 2, 3, 3])
        yield Call(dtype, size, b, w, n, k, x, on_device, rng.randrange(1 << 16))
