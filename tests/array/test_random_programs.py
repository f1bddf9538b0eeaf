"""Seeded random programs of operations, views, writes, launches and deletions, run beside NumPy."""

import random
import sys

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
from array_checks import same, sample
from cl_array._base import exact, tuning
from cl_array._lazy import forms
from cl_array._planning import elementwise, reductions
from cl_core._memory import claims

SIDE = 4
# Every variable is a square of integers, so any two combine and every result is exact.
VIEWS = ["{}.T", "{}[::-1]", "{}[:, ::-1]", "{}[...]"]
PARTS = ["[...]", "[1:]", "[:-1]", "[::2]", "[1::2]", "[1]", "[:, 2]", "[2, 1]"]
MATCHES = [("[1:]", "[:-1]"), ("[:-1]", "[1:]"), ("[::2]", "[1::2]"), ("[1]", "[:, 2]"), ("[...]", "[2]")]
MATCHES += [("[...]", "[...]")] * 3 + [("[2, 1]", "[0, 0]"), ("[1:]", "[1:]"), ("[...]", "[3, 0]")]
# Each gives a square from the squares {0} and {1}. The shifts and widths are {2}.
REARRANGED = [
    "np.roll({0}, {2}, 1)",
    "np.roll({0}, ({2}, -1), (0, 1))",
    "np.pad({0}, {2}, 'wrap')[1:5, :4]",
    "np.pad({0}, {2}, 'reflect')[::-1][:4, -4:]",
    "np.pad({0}[1:], ((1, 0), (0, 4)), constant_values=3)[:, ::2]",
    "np.concatenate([{0}[{2}:], {1}[:{2}]])",
    "np.concatenate([{0}, {1}], 1)[:, {2}:][:, :4]",
    "({0} + {1}).T",
    "({0} * 3)[::-1]",
    "np.gcd({0}, {1})",
    "({0} + np.gcd({1}[{2}], 6))",
    "({0} + (np.roll({1}, {2}, 0) - {0})[{2}])",
    "({0} + ({1} + 1)[{2}, :, None])",
]
# The mask `m` outlives statements, and `s` is a selection by the mask that `m` was when `s` was made.
MASKED = [
    "m = {0} % 3 > 0",
    "m[{2}] = ~m[0]",
    "s = {0}[m]",
    "s = {0}[m] - {1}[m]",
    "s += 1",
    "t = {0} * 3; u = t + {1}; {0}[...] = u; {1} += t - u",
    "{0}[m] = {0}[m] * 3 + {1}[m]",
    "{0}[m] += {1}[1, 1]",
    "s = {0}[m] + {1}.T[m]; {0}[m] = s",
    "{0}[m] = {1}[m][::-1]",
    "s = {0}[{0} > {2}] - 1; {0}[{0} > {2}] = s",
    "{0} += s.sum().astype('i4')",
    "check(s)",
]


@clc.kernel
def _bump(a, amount):
    a[clc.global_id(0), clc.global_id(1)] += amount


def bump(a, amount):
    if isinstance(a, np.ndarray):
        a += amount
    else:
        _bump(a, amount, global_size=a.shape)


def statements(seed, count, rearranges):
    """Yield statements. With `rearranges` they also roll, pad, join and mask."""
    rng = random.Random(seed)
    live = ["a", "b"]

    def expression(depth):
        name = rng.choice(live)
        if not depth:
            return name
        left, right = expression(depth - 1), expression(rng.randrange(depth))
        if rearranges and rng.random() < 0.6:
            return rng.choice(REARRANGED).format(left, right, rng.randrange(1, SIDE))
        return rng.choice(
            [f"({left} + {right})"] * 3
            + [f"({left} * {rng.randrange(2, 9)})", f"({left} - {name}[0])", f"({left} ^ {name}[1, 2])"]
            + [f"np.where({left} > {right}, {name}, 1)", f"({left} - {right}.sum(0, dtype='i4'))"]
        )

    if rearranges:
        yield "m = a > -4; s = b[m]"
    for _ in range(count):
        old, new = rng.choice(live), rng.choice("abcdef")
        while rearranges and rng.random() < 0.4:
            yield rng.choice(MASKED).format(old, rng.choice(live), rng.randrange(SIDE))
        target, source = rng.choice(MATCHES)
        match rng.choice(
            ["compute"] * 4 + ["view", "assign", "assign", "update", "update", "other", "other"]
        ):
            case "compute":
                yield f"{new} = {expression(rng.choice([1, 1, 2]))}"
            case "view":
                yield f"{new} = " + rng.choice([*VIEWS, "{}", "{}.copy()"]).format(old)
            case "assign":
                yield f"{old}{target} = given({expression(rng.randrange(2))}{source.replace('[...]', '')})"
                continue
            case "update":
                plain = target.replace("[...]", "")
                yield f"{old}{plain} += {expression(rng.randrange(2))}{source.replace('[...]', '')}"
                continue
            case _:
                choices = [
                    f"bump({old}, 3)",
                    f"{old}{rng.choice(PARTS)} = 5",
                    f"np.add({old}, 1, out={rng.choice(live)})",
                ]
                choices += [f"check({old})", "wait()", *[f"del {old}"] * (2 * (len(live) > 2))]
                yield (choice := rng.choice(choices))
                live = [name for name in live if choice != f"del {name}"]
                continue
        live = sorted({*live, new})
    yield from (f"check({name})" for name in live + ["s"] * rearranges)


def run_beside_numpy(seed, count, rearranges=False):
    seen, done = [], []
    hosts = {"a": sample((SIDE, SIDE), "i4", seed), "b": sample((SIDE, SIDE), "i4", seed + 1)}
    ours = {name: xp.asarray(host) for name, host in hosts.items()}
    for statement in statements(seed, count, rearranges):
        done.append(statement)
        # NumPy's own `m[1] = m[:, 2]` reads an element that it has already overwritten, hence its copy.
        with np.errstate(over="ignore"):
            exec(
                statement,
                {"np": np, "bump": bump, "check": seen.append, "wait": tuple, "given": np.copy},
                hosts,
            )
        helpers = {
            "check": lambda array: same(array, seen.pop(), label="\n".join(done)),
            "wait": xp.synchronize,
        }
        exec(statement, {"np": xp, "bump": bump, "given": lambda array: array, **helpers}, ours)


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 40))]
)
def test_random_program_agrees_with_numpy(device, seed):
    run_beside_numpy(seed, 40)


# Rows, halves and whole squares fall on either side of these sizes.
@pytest.mark.mirrored
@pytest.mark.parametrize(
    ("limit", "seed"),
    [
        (SIDE, 0),
        *((SIDE * SIDE, seed) for seed in range(8)),
        *(pytest.param(SIDE * SIDE, seed, marks=pytest.mark.slow) for seed in range(8, 40)),
        *(pytest.param(limit, seed, marks=pytest.mark.slow) for limit in (1, 4, 12) for seed in range(1, 20)),
    ],
)
def test_random_program_agrees_with_numpy_where_numpy_does_the_small_work(device, monkeypatch, limit, seed):
    if not exact.matches_numpy(device):
        pytest.skip("this device has no direct path")
    monkeypatch.setattr(tuning, "DIRECT_UP_TO", limit)
    # A GPU's arrays then come to the host at every chance, or now and then; as small ones, or as large ones.
    monkeypatch.setattr(claims, "_STREAK", 4 + seed % 2 * 4)
    monkeypatch.setattr(claims, "_DOWNLOAD_PRICE", seed % 2)
    monkeypatch.setattr(claims, "SMALL_MIRROR", 0 if seed % 3 == 2 else claims.SMALL_MIRROR)
    run_beside_numpy(seed, 40)


# Each threshold is moved so that the squares, their parts or their selections fall on its other side.
PLANS = [elementwise._plan, elementwise.plan_elementwise, elementwise.plan_anew]
PLANS += [reductions._plan_pass, reductions.plan_reduction]
FREE_LAUNCHES = {"LAUNCH_COST": 0, "GPU_LAUNCH_COST": 0}
THRESHOLDS = [
    {},
    {"DIRECT_UP_TO": 12},
    {"DIRECT_UP_TO": SIDE * SIDE},
    {"DIRECT_UP_TO": SIDE * SIDE, "ROUND_TRIP_UP_TO": SIDE, "MIRRORED_UP_TO": SIDE},
    {"SPARSE_MASK": 1.5, "SLICED_WEIGHT": 18, **FREE_LAUNCHES},
    {"PACK_COST": 0.05, "MOST_UNPACKED_USES": 1, "FUSED_PARTS": 1, **FREE_LAUNCHES},
    {"FUSED_RANK": 1, "FREE_ARITHMETIC": 0.3},
    {
        "LARGE": 1,
        "COPY_KERNEL_FROM": 2,
        "CPU_FILL_KERNEL_FROM": 2,
        "GPU_FILL_KERNEL_FROM": 2,
        "CPU_SHARE": 2,
        "CPU_SECOND_PASS_FROM": 1,
        "GPU_ONE_PASS": 1,
        "GPU_TUNED_FROM": 1,
        "REDUCTION_BATCH_FROM": 1,
        "FINELY_PLANNED_FROM": 0,
        "MAX_WEIGHT": 40,
        "FORMULA_WEIGHT": 60,
        "FORMULA_DEPTH": 2,
    },
]


@pytest.mark.parametrize(
    "seed", [0, 3, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, *range(4, 48)))]
)
def test_random_program_with_rolls_pads_and_masks_agrees_with_numpy(device, monkeypatch, request, seed):
    ours = [module for name, module in sys.modules.items() if name.startswith("cl_array._")]
    for name, value in THRESHOLDS[seed % len(THRESHOLDS)].items():
        holders = [module for module in ours if name in vars(module)]
        assert holders
        for module in holders:
            monkeypatch.setattr(module, name, value)
    for cache in PLANS:  # Plans that were made under other thresholds would hide these.
        cache.cache_clear()
        request.addfinalizer(cache.cache_clear)
    forms.known.clear()
    request.addfinalizer(forms.known.clear)
    run_beside_numpy(seed, 25, rearranges=True)
