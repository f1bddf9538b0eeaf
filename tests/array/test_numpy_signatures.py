"""A call that NumPy's signature allows binds to the same parameters here."""

import inspect
from inspect import Parameter

import numpy as np
import pytest

import cl_array as xp
from array_checks import agree, both_refuse, evaluated, executed, sample

# docs/arrays.md lists these. `like` is left out everywhere, since NumPy's dispatch removes it.
CORE_AXES = {"axes", "keepdims", "casting", "order", "dtype", "subok", "signature", "axis"}
LEFT_OUT = {
    "array": {"ndmax"},
    "may_share_memory": {"max_work"},
    "shares_memory": {"max_work"},
    **dict.fromkeys(["matvec", "vecdot", "vecmat"], CORE_AXES),
    "matmul": CORE_AXES - {"axes", "casting"},
}


def pairs():
    for ours, theirs in ((xp, np), (xp.linalg, np.linalg), (xp.fft, np.fft), (xp.random, np.random)):
        for name in ours.__all__:
            if name not in ("Generator", "ufunc"):  # Users do not call these classes.
                yield name, getattr(ours, name), getattr(theirs, name, None)
    for name in dir(np.random.Generator):
        if not name.startswith("_") and hasattr(xp.random.Generator, name):
            yield name, getattr(xp.random.default_rng(0), name), getattr(np.random.default_rng(0), name)


def parameters(function):
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return None


def mismatches(ours, theirs, left_out):
    named = {each.name: each for each in ours if each.kind is not Parameter.POSITIONAL_ONLY}
    kinds = {each.kind for each in ours}
    positional = [each.name for each in ours if each.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    in_step = True
    for place, each in enumerate(theirs):
        if each.name in left_out:
            in_step = False
        elif each.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
            if each.name not in named:
                if Parameter.VAR_KEYWORD not in kinds:
                    yield f"lacks {each.name}"
            elif each.default is not each.empty and named[each.name].default is each.empty:
                yield f"requires {each.name}"
            elif in_step and each.kind != Parameter.KEYWORD_ONLY and positional[place:][:1] != [each.name]:
                yield f"has {each.name} in another position"


def test_every_signature_takes_what_numpys_does():
    found, compared = [], 0
    for name, ours, theirs in pairs():
        if ours is theirs or isinstance(ours, type(xp.add)) or (expected := parameters(theirs)) is None:
            continue
        compared += 1
        left_out = {"like", *LEFT_OUT.get(name, ())}
        found += [f"{name} {problem}" for problem in mismatches(parameters(ours), expected, left_out)]
    assert found == [] and compared > 200


@pytest.mark.parametrize(
    "source",
    [
        "np.sum(a=a, axis=0), np.flip(m=a), np.clip(a=a, a_min=0, a_max=1), np.array(object=a, subok=True)",
        "np.zeros_like(a, None, 'K', True, (2,)), a.clip(min=0), np.ndarray((2, 0), dtype='i2')",
        "np.cov(a, fweights=[1, 2, 0, 3], aweights=a[0] ** 2 + 1), np.cov(a, aweights=[1, 2, 1, 3], ddof=0)",
        "np.percentile(a, [30, 80], 1, method='inverted_cdf', weights=[1, 5, 1, 2])",
        "np.vectorize(lambda row, k: np.sum(row) * k, signature='(n),()->()')(a, a[:, 0])",
        "np.vectorize(lambda x, p: p[0] * x + len(p), ['f4'], excluded=['p'])(a, p=[2, 3])",
        "np.vectorize(otypes='f')(lambda x: x * 2)(a)",
        "np.add.reduceat(a, [0, 3, 1, 1], axis=1), np.add.reduceat(a, np.asarray([2, 0]))",
        "np.add.reduceat(a > 0, [0, 2]), np.add.reduceat(a, np.zeros(0, int))",
        "np.maximum.reduceat(np.tile(a, 300), [0, 256, 300, 1199], axis=1)",
        "np.add.reduceat(np.tile(a, 300), [1, 512, 513], axis=1)",
        "a.T.flat[5], a.T.flat[-1], a.T.flat[1::5], a.T.flat[[7, 0]], a.flat > 0, list(a[:2, :2].T.flat)",
        "np.asarray(a.T.flat)",
    ],
)
def test_an_option_or_member_means_what_it_does_in_numpy(device, source):
    agree(evaluated(source), sample((3, 4)), rtol=1e-5)


@pytest.mark.parametrize(
    "source",
    [
        "a.flat[::5] += 1; a.flat[::7] = 9; a.T.flat[1] = 7",
        "a.T.flat[2:9] = [1, 2, 3]; a[:, ::2].flat[[0, 5]] = -1",
        "a.flat = [1, 2, 3, 4, 5]",
        "c = a.flat[:3]; c[...] = 0",
        "before = a + 1; row = a[0]; a.shape = 2, -1; a[0] = 5; row[0] = 6; a[1] = before.ravel()[:6]",
        "c = a * 2; c.shape = (4, 3); later = c + 1; c[...] = 0; a[...] = later.T",
    ],
)
def test_writes_through_flat_and_an_assigned_shape(device, source):
    agree(executed(source), sample((3, 4)))


@pytest.mark.parametrize(
    "source",
    [
        "a.T.shape = (12,)",
        "a.shape = (5,)",
        "a.flat[12]",
        "np.add.reduceat(a, [0, 3])",
        "np.add.reduceat(a, [-1])",
        "np.cov(a, fweights=[1, 1, 1, 0.5])",
        "np.cov(a, aweights=[1, 1, 1, -1])",
    ],
)
def test_what_numpy_refuses(device, source):
    both_refuse(executed(source), sample((3, 4)))
