"""Run one function, plain and compiled, and compare all that a caller could see."""

import collections
import contextlib
import itertools
import linecache
import traceback
import warnings

import numpy as np

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from cl_array._jit.ir.kinds import single
from fuzz.functions import arguments, plans
from fuzz.trial import Disagreement, Outcome

_files = itertools.count()
_LARGEST = 1 << 22
"""Past this, float32 rounds and Python's ints part from NumPy's."""
_FAILURES = (IndexError, ValueError, ZeroDivisionError, KeyError, UnboundLocalError, OverflowError, TypeError)
_REFINED = (TypeError, MemoryError)
"""NumPy raises private subclasses of these."""


def load(text):
    """The function `f` of a module's text."""
    file = f"<function {next(_files)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    namespace = {"__name__": "generated", "np": np, "prange": xp.prange}
    exec(compile(text, file, "exec"), namespace)
    return namespace["f"]


def _run(function, call, **options):
    """The exception of a call, or else its pool and its results."""
    pool, given = call.make(**options)
    try:
        with warnings.catch_warnings(action="ignore"):
            result = function(*given)
            cl.synchronize()
    except Exception as error:
        return error
    return [pool, *(result if isinstance(result, tuple) else [result])]


def _host(value):
    return value.get() if isinstance(value, xp.CLArray) else np.asarray(value)


def _is_close(found, expected):
    if expected is None or np.shape(found) != np.shape(expected):
        return found is expected
    found = _host(found)
    if np.result_type(found).kind not in "fc":
        return np.array_equal(found, expected)
    tolerance = 1e-2 if found.dtype == np.float16 else 1e-5
    with np.errstate(all="ignore"):
        finite = [
            np.where(np.isfinite(each), each, np.nan) if found.dtype.kind == "c" else each
            for each in (found, expected)
        ]
        return np.allclose(*finite, rtol=tolerance, atol=tolerance, equal_nan=True)


def _values_differ(found, expected):
    return len(found) != len(expected) or not all(map(_is_close, found, expected))


def _type_of(value):
    """Its class and dtype, but for where it lives, and the float32 that stands in for float64."""
    if not isinstance(value, np.ndarray | np.generic | xp.CLArray):
        return type(value)
    dtype = value.dtype if "fp64" in cl.device().features else single(value.dtype)
    return dtype, isinstance(value, np.generic)


def _difference(found, expected, on_device):
    if _values_differ(found, expected):
        places = np.flatnonzero((pool := _host(found[0])) != expected[0])
        return "value", f"at {places}: {pool[places]}, {found[1:]}\nnot {expected[0][places]}, {expected[1:]}"
    arrays = [place for place, each in enumerate(expected) if isinstance(each, np.ndarray)]
    for one, other in zip(found, expected, strict=True):
        if on_device and isinstance(other, np.generic):  # It may be a CLArray, or stay NumPy's.
            one = one.get()[()] if isinstance(one, xp.CLArray) else one
        is_placed = isinstance(one, xp.CLArray) == (on_device and isinstance(other, np.ndarray))
        if _type_of(one) != _type_of(other) or not is_placed:
            return "type", f"{one!r}, expected {other!r}"
    for one, other in () if on_device else itertools.combinations(arrays, 2):
        if np.shares_memory(found[one], found[other]) != np.shares_memory(expected[one], expected[other]):
            return "aliasing", f"results {one} and {other}, of which 0 is the pool"
    return None


def _is_sensitive(function, call, expected):
    """Whether CPython's own answer depends on rounding or overflow, so that another may be right too."""
    if any(each is not None and np.any(np.abs(each) >= np.float64(_LARGEST)) for each in expected):
        return True
    if not call.dtype.startswith("float"):
        return False
    wider = _run(function, call, dtype=np.longdouble)
    return isinstance(wider, Exception) or _values_differ(wider, expected)


def _compare(function, compiled, call):
    """How a call ended, and any disagreement."""
    expected, found = _run(function, call), _run(compiled, call, on_device=call.on_device)
    if isinstance(found, Exception):
        detail = "".join(traceback.format_exception(found))
        if isinstance(found, clc.RaceError):
            return "", ("race", detail)
        if not isinstance(expected, Exception):
            is_large = isinstance(found, OverflowError) and "outgrown" in str(found)
            return (
                ("calls with huge numbers", None)
                if is_large
                else ("", (f"raises {type(found).__name__}", detail))
            )
        if type(found) is type(expected) or (type(found) in _REFINED and isinstance(expected, type(found))):
            return "calls that raise", None
        # Of several failures any one may be raised, but it must be Python's, for a line of the user's.
        is_pythons = type(found) in _FAILURES and "in compiled code" in str(getattr(found, "__notes__", ""))
        is_pythons |= traceback.extract_tb(found.__traceback__)[-1].filename == function.__code__.co_filename
        return "calls that raise another failure", None if is_pythons else (
            "exception",
            f"{detail}expected {expected!r}",
        )
    if isinstance(expected, Exception):
        return "", ("no exception", "".join(traceback.format_exception(expected)))
    problem = _difference(found, expected, call.on_device)
    if problem and problem[0] == "value" and _is_sensitive(function, call, expected):
        return "calls with huge numbers", None
    return "calls that agree", problem


def trial(text, seed, count=4, simulate=False):
    """Compare some calls of a function. The seed decides their arguments and their plans."""
    function, observer = load(text), plans.Observer()
    jitted, counts = xp.jit(function), collections.Counter()
    dtype = arguments.dtype_of(seed, "fp64" in cl.device().features)
    with (
        plans.at_random(seed, simulate),
        clc.simulate(library=True) if simulate else contextlib.nullcontext(),
    ):
        calls = list(arguments.calls(seed, dtype, count))
        # With other data and the same numbers, a CPU records a run and then replays it.
        calls += [calls[0]._replace(seed=calls[0].seed + each) for each in range(1, 1 if simulate else 4)]
        for call in calls:
            ending, problem = _compare(function, lambda *given: jitted._run(given, {}, observer), call)
            if faults := [reason for reason in observer.refusals if reason.startswith("the compiler failed")]:
                problem = "fault", faults[0]
            if problem:
                return Outcome(counts, Disagreement(problem[0], f"{call}\n{problem[1]}"))
            counts[ending] += 1
    counts.update(f"functions with {kind}" for kind in observer.kinds)
    refusals = {reason for reason in observer.refusals if "raises" not in reason}
    if "sorted(" not in text:
        counts["functions that run in part in CPython" if refusals else "functions that compile whole"] += 1
        counts.update(f"refusals: {reason}" for reason in refusals)
    return Outcome(counts, None)
