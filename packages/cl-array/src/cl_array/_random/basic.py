"""A generator's state, and the uniform and normal numbers, integers and choices that it draws."""

from __future__ import annotations

import math
import operator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

import cl_core as cl
from cl_array._array.arguments import ArrayLike, ShapeLike, as_axis, as_shape, check_target, common_device
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray
from cl_array._array.scalars import as_result
from cl_array._array.transfer import host_data
from cl_array._array.views import broadcast_shapes
from cl_array._base import tuning
from cl_array._base.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    DType,
    UnsupportedDType,
    checked_dtype,
)
from cl_array._base.layout import Shape
from cl_array._functions import sorting
from cl_array._functions.analysis import sets
from cl_array._functions.elementwise import ufuncs
from cl_array._functions.elementwise.choosing import where
from cl_array._functions.host import host_form
from cl_array._functions.indexing import taking
from cl_array._functions.primitives import cumulative, sampling, searching
from cl_array._functions.reductions import folds
from cl_core.extend import Selector, new_lock

PICKLE_FORMAT = 1

# It is held only while a counter is incremented, so all generators can share it.
_counting = new_lock()


def _float_dtype(dtype: DTypeLike | None, device: cl.Device) -> DType:
    chosen = checked_dtype(float if dtype is None else dtype, device)
    if chosen not in (FLOAT32, FLOAT64):
        raise TypeError(f"random floats are float32 or float64, not {chosen}")
    return chosen


def result_shape(size: ShapeLike | None, *parameters: Any) -> Shape:
    """The shape of a result, to which the parameters must broadcast."""
    own = broadcast_shapes(*map(np.shape, parameters))
    shape = own if size is None else as_shape(size)
    if broadcast_shapes(own, shape) != shape:
        raise ValueError(f"parameters of shape {own} do not broadcast to the size {shape}")
    return shape


def _real(value: ArrayLike, dtype: DType, device: cl.Device) -> Any:
    """A parameter as a Python float, or as an array of the dtype that is drawn."""
    if not isinstance(value, CLArray) and np.ndim(value) == 0:
        return float(value)
    if (value.dtype if isinstance(value, CLArray) else np.asarray(value).dtype).kind == "c":
        raise TypeError("the parameters of a distribution must be real, not complex")
    return asarray(value, dtype, device=device)


def _integer(value: ArrayLike, device: cl.Device) -> Any:
    """A bound as a Python int, or as an array of integers."""
    if not isinstance(value, CLArray) and np.ndim(value) == 0:
        return int(value)
    array = asarray(value, device=device)
    return array if array.dtype.kind in "iu" else array.astype(INT64)


def _wrapped(value: Any) -> Any:
    return value.astype(UINT64) if isinstance(value, CLArray) else np.uint64(value % 2**64)


def refuse(condition: Any, problem: str) -> None:
    """Raise a ValueError if a condition holds anywhere. For an array, this waits."""
    if condition.any() if isinstance(condition, CLArray) else condition:
        raise ValueError(problem)


class BasicGenerator:
    """The base of `Generator`."""

    def __init__(self, seed: Any = None, *, device: Selector | None = None) -> None:
        if isinstance(seed, CLArray):
            seed = seed.tolist()
        elif isinstance(seed, np.random.BitGenerator):
            seed = seed.random_raw(4).tolist()
        self._seeds = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
        self._key = tuple(self._seeds.generate_state(2, np.uint32))
        self._draws = 0
        self._device = None if device is None else cl.device(device)

    def __repr__(self) -> str:
        return "Generator(Philox4x32-10)"

    def __getstate__(self) -> dict[str, Any]:
        return {"format": PICKLE_FORMAT, "seeds": self._seeds.state, "draws": self._draws}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > PICKLE_FORMAT:
            raise ValueError(f"the generator has the newer pickle format {state['format']}; upgrade cl-array")
        BasicGenerator.__init__(self, np.random.SeedSequence(**state["seeds"]))
        self._draws = state["draws"]

    def __deepcopy__(self, memo: object) -> Self:
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        twin._device = self._device
        return twin

    def __copy__(self) -> Self:
        return self.__deepcopy__(None)

    def _next(self) -> sampling.Draw:
        with _counting:
            self._draws += 1
            return sampling.Draw(self._key, self._draws - 1)

    def _numpys(self) -> Any:
        """NumPy's generator with a seed from this one, for one draw on the host."""
        return np.random.default_rng(sampling.seeds_of(self._next()))

    def _place(self, *values: Any) -> cl.Device:
        """The device of any arrays among some values; else the generator's, or the current one."""
        if self._device is None or any(isinstance(value, CLArray) for value in values):
            return common_device(values)
        return self._device

    def spawn(self, n_children: int) -> list[Self]:
        """New generators, independent of this one and of each other."""
        return [type(self)(seed, device=self._device) for seed in self._seeds.spawn(n_children)]

    def _standard(self, sample: Any, size: Any, dtype: DTypeLike | None, out: CLArray | None) -> CLArray:
        device = self._place(out)
        if isinstance(out, CLArray):
            size, dtype = out.shape if size is None else size, out.dtype if dtype is None else dtype
        shape, chosen = result_shape(size), _float_dtype(dtype, device)
        return deliver(sample(self._next(), shape, chosen, device), out, "no")

    def random(
        self, size: ShapeLike | None = None, dtype: DTypeLike | None = None, out: CLArray | None = None
    ) -> CLArray:
        """Floats that are uniform in [0, 1)."""
        return self._standard(sampling.uniforms, size, dtype, out)

    def standard_normal(
        self, size: ShapeLike | None = None, dtype: DTypeLike | None = None, out: CLArray | None = None
    ) -> CLArray:
        """Normal floats of mean 0 and standard deviation 1."""
        return self._standard(sampling.normals, size, dtype, out)

    def _request(self, size: Any, dtype: DTypeLike | None, *parameters: Any) -> tuple[Any, ...]:
        """The shape, dtype and device of a draw of floats, then its parameters."""
        device = self._place(*parameters)
        chosen = _float_dtype(dtype, device)
        values = [_real(parameter, chosen, device) for parameter in parameters]
        return (result_shape(size, *values), chosen, device), *values

    def uniform(
        self,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> CLArray:
        """Floats that are uniform from `low` to `high`."""
        request, low, high = self._request(size, dtype, low, high)
        span, largest = high - low, float(np.finfo(request[1]).max)
        if not (folds.all(abs(span) <= largest) if isinstance(span, CLArray) else abs(span) <= largest):
            raise OverflowError("high - low range exceeds valid bounds")
        refuse(span < 0, "high - low < 0")
        result: CLArray = sampling.uniforms(self._next(), *request) * span + low
        return result

    def normal(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> CLArray:
        """Normal floats of mean `loc` and standard deviation `scale`."""
        request, loc, scale = self._request(size, dtype, loc, scale)
        refuse(scale < 0, "scale < 0")
        result: CLArray = sampling.normals(self._next(), *request) * scale + loc
        return result

    def exponential(
        self, scale: ArrayLike = 1.0, size: ShapeLike | None = None, *, dtype: DTypeLike | None = None
    ) -> CLArray:
        """Exponential floats of mean `scale`."""
        request, scale = self._request(size, dtype, scale)
        refuse(scale < 0, "scale < 0")
        result: CLArray = ufuncs.log1p(-sampling.uniforms(self._next(), *request)) * -scale
        return result

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> CLArray:
        """Integers from `low` to below `high`, or from 0 to below `low`. `endpoint` includes the last."""
        if high is None:
            low, high = 0, low
        device = self._place(low, high)
        chosen = checked_dtype(dtype, device)
        if chosen.kind not in "biu":
            raise TypeError(f"random integers cannot have dtype {chosen}")
        low, high = _integer(low, device), _integer(high, device)
        shape = result_shape(size, low, high)
        if math.prod(shape):
            least, most = (0, 1) if chosen == BOOL else (np.iinfo(chosen).min, np.iinfo(chosen).max)
            refuse(low < least, f"low is out of bounds for {chosen}")
            refuse(high > most + (not endpoint), f"high is out of bounds for {chosen}")
            refuse(low > high if endpoint else low >= high, "low > high" if endpoint else "low >= high")
        with np.errstate(over="ignore"):
            last = _wrapped(high) - _wrapped(low) - np.uint64(not endpoint)
        return sampling.integers(self._next(), shape, chosen, device, _wrapped(low), last)

    def _order(self, count: int, device: cl.Device) -> CLArray:
        """A random order: that of 64-bit keys, which are all but certain to differ."""
        return sorting.argsort(sampling.keys(self._next(), count, device), stable=False)

    def permutation(self, x: ArrayLike, axis: int = 0) -> CLArray:
        """The integers below `x` in random order, or the slices of an array along an axis."""
        device = self._place(x)
        if isinstance(x, int | np.integer) or (isinstance(x, CLArray) and x._is_scalar):
            return self._order(max(operator.index(x), 0), device)
        try:
            array = asarray(x, device=device)
        except UnsupportedDType:
            return self._numpys().permutation(x, axis)  # type: ignore[no-any-return]
        axis = as_axis(axis, array.ndim)
        return taking.take(array, self._order(array.shape[axis], device), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put the items of a list, or the slices of an array along an axis, in random order, in place."""
        if isinstance(x, list | np.ndarray):
            self._numpys().shuffle(x, axis)
        else:
            check_target("shuffle", x)
            x[...] = self.permutation(x, axis)

    def choice(
        self,
        a: ArrayLike,
        size: ShapeLike | None = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> CLArray:
        """Random slices of an array along an axis, or integers below `a`, with the probabilities `p`.

        The order is always random, which `shuffle=False` allows too.
        """
        device, shape = self._place(a, p), result_shape(size)
        try:
            array = asarray(a, device=device) if np.ndim(a) else None
        except UnsupportedDType:  # Text and objects stay on the host.
            return self._numpys().choice(a, size, replace, host_form(p), axis, shuffle)  # type: ignore[no-any-return]
        population = operator.index(a) if array is None else array.shape[as_axis(axis, array.ndim)]
        count = math.prod(shape)
        refuse(count and population <= 0, "a cannot be empty unless no samples are taken")
        refuse(not replace and count > population, "cannot take more samples than a has without replacement")
        if p is not None:
            picks = self._weighted(p, device, population, count, replace)
        elif replace:
            last = np.uint64(max(population - 1, 0))
            picks = sampling.integers(self._next(), shape, INT64, device, np.uint64(0), last)
        elif population > max(tuning.SPARSE_CHOICE_FROM, 16 * count):
            picks = self._few_distinct(population, count, device)
        else:
            picks = self._order(population, device)[:count].copy()
        picks = picks.reshape(shape)
        return as_result(picks) if array is None else taking.take(array, picks, axis)

    def _few_distinct(self, population: int, count: int, device: cl.Device) -> CLArray:
        """The first distinct integers of some that are drawn with replacement. It waits for their number."""
        while True:
            last = np.uint64(population - 1)
            drawn = sampling.integers(self._next(), (2 * count,), INT64, device, np.uint64(0), last)
            firsts = sets.unique(drawn, return_index=True)[1]
            if firsts.size >= count:
                return drawn[sorting.sort(firsts)[:count]]

    def _weighted(self, given: Any, device: cl.Device, population: int, count: int, replace: bool) -> CLArray:
        p = _real(given, checked_dtype(float, device), device)
        refuse(np.shape(p) != (population,), "p must be 1-d, with a probability for each item of a")
        refuse(~(p >= 0), "probabilities must not be negative or NaN")
        refuse(abs(p.sum() - 1) > math.sqrt(np.finfo(FLOAT32).eps), "probabilities do not sum to 1")
        if replace:
            # Rounding can make a parallel cumsum rise at an item of probability 0. This keeps it flat there.
            ends = cumulative.scan(np.maximum, where(p > 0, cumulative.cumsum(p), 0))
            fractions = sampling.uniforms(self._next(), (count,), p.dtype, p.device)
            return searching.searchsorted(ends, (1 - fractions) * ends[-1])
        # Give each item an exponential random time with rate `p`, and take the earliest. Logarithms keep
        # the times of very unlikely items finite, so these still come before items of probability 0.
        host = None if isinstance(given, CLArray) else host_data(given, FLOAT64)
        with np.errstate(divide="ignore"):
            rates = ufuncs.log(p) if host is None else asarray(np.log(host), p.dtype, device=device)
        refuse((rates > -np.inf).sum() < count, "fewer non-zero entries in p than size")
        times = ufuncs.log(-ufuncs.log1p(-sampling.uniforms(self._next(), p.shape, p.dtype, device))) - rates
        return sorting.argsort(times)[:count].copy()
