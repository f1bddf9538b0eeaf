"""A kernel compiles wherever it was defined, and it is always the code that Python loaded."""

import importlib.util
import linecache
import pickle
import py_compile
import subprocess
import sys
import zipfile
import zipimport

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
from cl_compiler._source.bytecode import decoding
from cl_ka_ext import ka

MODULE = """\
from __future__ import annotations

import cl_compiler as clc

def gain(größe):  # déjà vu
    return 3 * größe

@clc.kernel
def scale(a: Undefined, count: clc.Const = 2):
    i = clc.global_id()
    for _ in clc.unroll(range(count)):
        if 0 < i < 3 and a[i] > 0:
            a[i] = gain(a[i])
    assert i < 4, "trop élevé"

"""
LAUNCH = """\
import numpy as np
a = np.ones(4, np.int32)
event = scale(a, global_size=4)
print(a.tolist())
"""
SCALED = [1, 9, 9, 1]


def launch(kernel, size=4):
    a = np.ones(size, np.int32)
    kernel(a, global_size=size)
    return a.tolist()


def load(path):
    spec = importlib.util.spec_from_file_location("kernels", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def executed(text, file="<string>"):
    namespace = {"__name__": "__main__"}
    exec(compile(text, file, "exec"), namespace)
    return namespace


def python(*options, text=None):
    command = [sys.executable, "-X", "utf8", *options]
    done = subprocess.run(command, input=text, capture_output=True, timeout=300, check=False)
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return done.stdout.decode().strip()


@pytest.mark.parametrize("options", [["-"], ["-c", MODULE + LAUNCH], ["-qi"]], ids=["stdin", "-c", "prompt"])
def test_a_kernel_on_the_command_line(options):
    assert python(*options, text=(MODULE + LAUNCH).encode()) == str(SCALED)


def test_a_kernel_from_exec_names_its_lines():
    scale = executed(MODULE)["scale"]
    assert launch(scale) == SCALED
    with pytest.raises(AssertionError, match='trop élevé\n  File "<string>", line 14, in scale'):
        launch(scale, 5)


LATE_ANNOTATIONS = """\
import dataclasses
import cl_array as xp, cl_compiler as clc
from cl_ka_ext import ka

@dataclasses.dataclass
class Gain:
    factor: Undefined

def times(x: Undefined) -> Undefined:
    def inner(y: Undefined = 1) -> Undefined:
        return x * y
    return inner(Gain(3).factor)

def scale(a: Undefined[int], count: clc.Const = 2):
    for _ in clc.unroll(range(count)):
        a[1:3] = times(a[1]), times(a[2])

@ka.kernel
def portable(a: Undefined, b: ka.ReadOnly[Undefined]):
    a[0] = b[0]

@xp.jit(strict=True)
def whole(a: Undefined):
    return times(a)
"""


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_annotations_may_name_what_only_a_type_checker_imports():
    found = executed(LATE_ANNOTATIONS)
    clc.kernel(found["scale"])(a := np.ones(4, np.int32), global_size=1)
    assert a.tolist() == SCALED
    assert found["whole"](a).tolist() == (3 * a).tolist()
    backend = ka.get_backend(b := xp.asarray(a))
    found["portable"](backend)(b, b[1:], ndrange=1)
    assert b[0] == 9


def test_a_notebook_cell_shows_its_text(monkeypatch):
    cell = "<ipython-input-2-5d41402a>"
    monkeypatch.setitem(linecache.cache, cell, (len(MODULE), None, MODULE.splitlines(keepends=True), cell))
    with pytest.raises(AssertionError, match="assert i < 4"):
        launch(executed(MODULE, cell)["scale"], 5)


SAVED = {
    "CRLF": MODULE.replace("\n", "\r\n").encode(),
    "CR": MODULE.replace("\n", "\r").encode(),
    "BOM": MODULE.encode("utf-8-sig"),
    "tabs": MODULE.replace("    ", "\t").encode(),
    "Latin-1": ("# coding: latin-1\n" + MODULE.replace("\n\n", "\n", 1)).encode("latin-1"),
    "decomposed accents": MODULE.replace("ö", "o\u0308").encode(),
    "form feed and line separator": MODULE.replace("déjà vu", "\f\u2028\x85").encode(),
    "no last newline": MODULE.rstrip().encode(),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_works_however_it_was_saved(content, tmp_path):
    path = tmp_path / 'répertoire "{x}" 100%' / "noyaux.py"
    path.parent.mkdir()
    path.write_bytes(content)
    scale = load(path).scale
    assert launch(scale) == SCALED
    with pytest.raises(AssertionError) as caught:
        launch(scale, 5)
    assert f'File "{path}", line 14, in scale\n    assert i < 4, "trop élevé"\n    ' in str(caught.value)


EDITS = {
    "a constant": lambda path: path.write_text(MODULE.replace("3 *", "4 *"), "utf-8"),
    "an operator": lambda path: path.write_text(MODULE.replace("0 < i", "0 > i"), "utf-8"),
    "moved lines": lambda path: path.write_text("\n" * 3 + MODULE, "utf-8"),
    "a syntax error": lambda path: path.write_text(MODULE.replace("):", ")"), "utf-8"),
    "not text": lambda path: path.write_bytes(b"\xff\x00" * 200),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_after_the_import_changes_nothing(edit, tmp_path):
    path = tmp_path / "kernels.py"
    path.write_text(MODULE, "utf-8")
    module = load(path)
    edit(path)
    assert launch(module.scale) == SCALED


def test_a_module_that_is_loaded_again_runs_the_edit(tmp_path):
    path = tmp_path / "kernels.py"
    for factor in (3, 10):
        path.write_text(MODULE.replace("3 *", f"{factor} *"), "utf-8")
        assert launch(load(path).scale) == [1, factor**2, factor**2, 1]


def test_a_module_in_a_zip_file_or_shipped_without_source(tmp_path):
    path = tmp_path / "kernels.py"
    path.write_text(MODULE, "utf-8")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(path, path.name)
    compiled = py_compile.compile(path, tmp_path / "kernels.pyc")
    path.unlink()
    spec = zipimport.zipimporter(str(tmp_path / "all.zip")).find_spec("kernels")
    spec.loader.exec_module(zipped := importlib.util.module_from_spec(spec))
    assert launch(zipped.scale) == launch(load(compiled).scale) == SCALED


def test_lambdas_on_one_line_are_told_apart():
    functions = (lambda x: x + 1, lambda x: x + 2, lambda x: (lambda x: x * 5)(x) + 2)

    @clc.kernel
    def apply(a):
        for place, function in enumerate(functions):
            a[place] = function(a[place])

    a = np.ones(3, np.int32)
    apply(a, global_size=1)
    clc.kernel(lambda a: a[:1].fill(a[0] + 20))(a, global_size=1)
    assert a.tolist() == [22, 3, 7]


def test_a_kernel_pickled_to_another_process(tmp_path, monkeypatch, require):
    require(importlib.util.find_spec("cloudpickle"), "cloudpickle")
    import cloudpickle

    (tmp_path / "kernels.py").write_text(MODULE, "utf-8")
    monkeypatch.setitem(sys.modules, "kernels", load(tmp_path / "kernels.py"))
    by_name = pickle.dumps(sys.modules["kernels"].scale)
    by_value = cloudpickle.dumps(executed(MODULE)["scale"])
    worker = (
        f"import pickle, sys; sys.path.insert(0, {str(tmp_path)!r})\n"
        f"for _ in range(2):\n    scale = pickle.load(sys.stdin.buffer)\n    exec({LAUNCH!r})"
    )
    assert python("-c", worker, text=by_name + by_value).splitlines() == [str(SCALED)] * 2


def test_an_unknown_python_fails_only_where_there_is_no_source(tmp_path, monkeypatch, pytestconfig):
    if pytestconfig.getoption("--from-bytecode"):
        pytest.skip("no source is read")
    monkeypatch.setattr(decoding, "VERSIONS", ())
    (tmp_path / "kernels.py").write_text(MODULE, "utf-8")
    assert launch(load(tmp_path / "kernels.py").scale) == SCALED
    with pytest.raises(clc.CompileError, match=r"(?s)cannot read the bytecode of CPython 3.*in a file"):
        launch(executed(MODULE)["scale"])
