"""The table of passes, its analyses, and a snapshot of what each pass and writer does to a small kernel.

After a deliberate change, run this file with `--update-snapshots` and read the diff.
"""

import inspect
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from cl_compiler import _pipeline
from cl_compiler._analysis import polynomials
from cl_compiler._analysis.agreement import Agreement
from cl_compiler._analysis.preconditions import Preconditions
from cl_compiler._analysis.ranges import Ranges
from cl_compiler._back import opencl_c, spirv
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.operations import Op, QueryOp
from cl_compiler._ir.text import render
from cl_compiler._ir.types import Type, Value
from cl_compiler._ir.verify import InvalidIR
from cl_compiler._launch.preconditions import sample
from cl_compiler._passes import table
from cl_compiler.extend import independent
from cl_core._drivers.quirks import identify

SNAPSHOTS = Path(__file__).parent / "snapshots"


def _device(kind, platform="", version="", extensions=(), vector_bits=0, name="", features=()):
    quirks, raw = identify(platform, version, name=name), SimpleNamespace(type=0)
    limits = {"vector_bits": vector_bits, "max_parameter_size": 1024, "spirv_version": None}
    return SimpleNamespace(
        type=kind, extensions=extensions, features=features, _quirks=quirks, raw=raw, **limits
    )


GPU = _device("gpu")
INTEL = _device("cpu", "Intel(R) OpenCL", extensions=("cl_intel_vec_len_hint",))
POCL = _device("cpu", "Portable Computing Language", "PoCL 7.1")
WITH_VECTORS = _device("cpu", "Portable Computing Language", "PoCL 7.1", vector_bits=128)
WITH_FMA = _device(
    "cpu", "Portable Computing Language", "PoCL 7.1", vector_bits=128, features=("fma", "fp64")
)


def gather(x, k):
    i = clc.global_id()
    x[i] = x[k[i]]


def checked(x, k):
    assert k[0] > 0


def indirect_sum(x, k):
    total = x[0]
    for j in range(len(k)):
        total += x[k[j]]
    x[0] = total


def early_return(x, k):
    if clc.local_id() > 2:
        return
    clc.barrier()
    x[0] = 1


def two_barriers(x, k):
    if clc.local_id() > 2:
        clc.barrier()
    else:
        clc.barrier()


def unwritten(x, k):
    tile = clc.local_array(4, np.float32)
    x[0] = tile[clc.local_id() & 3]


def logarithm(a, b):
    a[0] = np.log2(a[0])


def sine(x, k):
    x[0] = np.sin(x[0])


def plain_sum(x, k):
    for j in range(len(x)):
        x[0] += x[j]
    if x[0] > 0:
        k[0] = 1


def one_item(x, k):
    if clc.global_id() == len(k):
        x[0] = 1


def private_table(x, k):
    counts = np.zeros(2, np.int16)
    counts[k[0] & 1] = 1
    k[0] = counts[0]


def private_loop(x, k):
    copy = np.empty(16, np.float32)
    for j in range(16):
        copy[j] = x[0]
    x[1] = copy[3]


def guarded_rounds(x, k):
    for _ in range(len(k)):
        if clc.local_id() == 0:
            x[0] += 1
        clc.barrier()


def kept_over_a_barrier(x, k):
    if clc.local_id() > 2:
        return
    pair = x[:2].copy()
    clc.barrier()
    x[0] = pair[k[0] & 1]


def negated_before_a_barrier(x, k):
    negated = -x[0] if k[0] else x[0] * -1
    clc.barrier()
    x[1] = negated


def function_of_nan(x, k):
    x[0] = np.exp(x[0] + np.nan)


def free_sum(x, k):
    total = x[0]
    for j in independent(range(len(x))):
        total += np.sqrt(x[j])
    x[0] = total


def quotient(x, k):
    x[0] /= x[1]


CASES = {
    "simplify": (early_return, GPU),
    "split-groups": (two_barriers, GPU),
    "prove": (gather, GPU),
    "unwritten-locals": (unwritten, GPU),
    "deferred-failures": (indirect_sum, GPU),
    "lanes": (sine, INTEL),
    "reports": (checked, INTEL),
    "vectorise": (free_sum, WITH_VECTORS),
    "convergence": (early_return, GPU),
    "epilogue": (checked, INTEL),
    "clean-up": (early_return, GPU),
    "zero-quotients": (quotient, _device("cpu", "rusticl", name="llvmpipe")),
    "constant-operands": (function_of_nan, POCL),
    "functions": (sine, WITH_FMA),
    "exact-results": (logarithm, GPU),
    "quotients": (quotient, GPU),
    "guarded-loads": (gather, _device("cpu", "rusticl", name="llvmpipe")),
    "sum-order": (plain_sum, INTEL),
    "id-comparisons": (one_item, INTEL),
    "private-widths": (private_table, GPU),
    "loop-fences": (plain_sum, POCL),
    "loop-heads": (guarded_rounds, INTEL),
    "private-accesses": (private_loop, INTEL),
    "unwritten-privates": (kept_over_a_barrier, INTEL),
    "lasting-privates": (kept_over_a_barrier, POCL),
    "negations": (negated_before_a_barrier, INTEL),
    "signature": (sine, GPU),
}
ARGUMENTS = np.zeros(8, np.float32), np.zeros(8, np.int32)


def lower(function, device, observe=None):
    variants = clc.kernel(function)._variants
    with cl.use_device("baseline"):
        arguments = variants.signature.describe(ARGUMENTS)
        translation = _pipeline.translate(function, arguments, variants.options, 1)
    preconditions = Preconditions(sample(translation, ((8,), (8,))))
    return table.lower(translation.kernel, device, preconditions, lambda position: 0, observe)


@pytest.fixture
def snapshot(request):
    def compare(name, function, text):
        path, text = SNAPSHOTS / f"{name}.txt", f"{inspect.getsource(function)}\n{text}"
        if request.config.getoption("--update-snapshots"):
            path.write_text(text)
        assert text == path.read_text()

    return compare


def test_every_pass_has_a_snapshot():
    # These change only large kernels. "helpers" is "prove" and "reports" again.
    assert {row.name for row in table.PASSES} == {*CASES, "front-end", "helpers", "everyone"}


@pytest.mark.parametrize("name", CASES)
def test_what_a_pass_does(name, snapshot):
    function, device = CASES[name]
    stages = {}
    lower(function, device, lambda name, ir: stages.setdefault(name, re.sub(r"# \d+:", "#", render(ir))))
    before, after = list(stages.values())[list(stages).index(name) - 1], stages[name]
    assert before != after
    snapshot(name, function, f"--- before\n{before}\n--- after\n{after}")


def test_what_the_opencl_c_writer_writes(snapshot):
    snapshot("opencl-c", plain_sum, opencl_c.write(lower(plain_sum, GPU), GPU))


def test_what_the_spirv_writer_writes(snapshot, require):
    command = [require(shutil.which("spirv-dis"), "spirv-dis"), "--no-header", "--raw-id", "-"]
    text = subprocess.check_output(command, input=spirv.write(lower(plain_sum, GPU), GPU)).decode()
    snapshot("spirv", plain_sum, text)


def test_a_pass_that_breaks_the_ir_is_named(monkeypatch):
    def broken(job):
        job.kernel.body.insert(0, nodes.If(None, Value(Type.BOOL), [], []))

    monkeypatch.setattr(table, "PASSES", (table.Pass("broken", broken), *table.PASSES))
    with pytest.raises(InvalidIR, match="not visible") as caught:
        lower(sine, GPU)
    assert caught.value.__notes__ == ["after the pass 'broken'"]


def test_each_stage_can_be_dumped(monkeypatch, tmp_path):
    monkeypatch.setenv("CL_COMPILER_DUMP", str(tmp_path / "new"))
    compiled = clc.kernel(gather).compile(*ARGUMENTS, ndim=1)
    first, *_, last = files = sorted((tmp_path / "new").glob("py_gather-*/*.ir"))
    assert (first.name, last.name) == ("00-front-end.ir", f"{len(files) - 1:02}-signature.ir")
    assert " = index " in first.read_text()
    assert last.read_text() == compiled.ir


def test_any_pass_can_ask_about_ranges_and_variation():
    code = Builder()
    i, group = code.query(QueryOp.GLOBAL_ID, 0), code.query(QueryOp.GROUP_ID, 0)
    following, low_bits = code.compute(Op.ADD, i, integer(1)), code.compute(Op.AND, group, integer(7))
    floored = code.compute(Op.FLOOR_MOD, i, integer(-3))

    ranges = Ranges.of(code.body, Preconditions(None))
    assert polynomials.subtract(ranges.form(following), ranges.form(i)) == polynomials.constant(1)
    assert ranges.span(low_bits) == (0, 7)
    assert ranges.span(floored)[0] <= -2
    assert Agreement(code.body).varying & {i, group, following, low_bits} == {i, following}
