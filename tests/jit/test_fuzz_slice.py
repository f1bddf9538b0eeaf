"""A seeded slice of the fuzzer of whole functions, and the functions that once disagreed."""

import collections
from pathlib import Path

import pytest

from fuzz.functions.campaign import text_of
from fuzz.functions.trial import trial

FINDINGS = sorted((Path(__file__).parents[1] / "fuzz/functions/findings").glob("*.txt"))
CPU_PLANS = {"one work-item", "a work-item for each block of iterations", "vectors", "a loop on the host"}
GPU_PLANS = {"one work-item", "one work-group", "a work-item for each iteration"}


def run(seeds, **options):
    counts = collections.Counter()
    for seed in seeds:
        outcome = trial(text := text_of(seed), seed, **options)
        assert outcome.disagreement is None, f"seed {seed}: {outcome.disagreement.detail}\n{text}"
        counts += outcome.counts
    return counts


def test_random_functions_agree_with_cpython_and_compile(device):
    counts = run(range(16), count=2)
    # On a GPU the library's `nonzero` is the faster one, so it is left to CPython on purpose.
    by_choice = 0 if device.type == "cpu" else counts["refusals: it calls nonzero()"]
    assert counts["functions that run in part in CPython"] - by_choice <= 1
    assert counts["calls that agree"] >= 24
    for plan in CPU_PLANS if device.type == "cpu" else GPU_PLANS:
        assert counts[f"functions with {plan}"], plan
    # On NVIDIA's GPUs, a kernel that spans the device takes such loops.
    assert counts["functions with a loop on the host"] or "ptx" in device.features


def test_their_kernels_have_no_race(device):
    assert run(range(16, 20), count=1, simulate=True)["calls that agree"] >= 3


@pytest.mark.slow
@pytest.mark.parametrize("simulate", [False, True])
def test_many_more_agree(device, simulate):
    counts = run(range(100, 400), simulate=simulate)
    assert counts["functions that compile whole"] >= 255


@pytest.mark.parametrize("file", FINDINGS, ids=lambda file: file.stem)
def test_a_finding_stays_fixed(device, file):
    text = file.read_text("utf-8")
    assert trial(text, int(text.split()[1]), simulate=True).disagreement is None
