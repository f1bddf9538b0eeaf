"""Programs from source, files, SPIR-V and binaries, and the errors of those that do not build."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import replace

import numpy as np
import pytest

import cl_core as cl
from cl_core._programs import build
from cl_core._programs.sources import Sources

STORE = "kernel void store(global int *a) { a[0] = VALUE; }"
# kernel void store(global int *a, int value) { *a = value; }
ASSEMBLY = """
OpCapability Addresses
OpCapability Kernel
OpMemoryModel Physical64 OpenCL
OpEntryPoint Kernel %store "store"
OpName %a "a"
OpName %value "value"
%int = OpTypeInt 32 0
%void = OpTypeVoid
%pointer = OpTypePointer CrossWorkgroup %int
%signature = OpTypeFunction %void %pointer %int
%store = OpFunction %void None %signature
%a = OpFunctionParameter %pointer
%value = OpFunctionParameter %int
%start = OpLabel
OpStore %a %value Aligned 4
OpReturn
OpFunctionEnd
"""


def stored(program, *args):
    out = np.zeros(1, np.int32)
    program.kernel("store")(out, *args, global_size=1)
    return out[0]


@pytest.fixture
def module(require):
    command = [require(shutil.which("spirv-as"), "spirv-as"), "--target-env", "spv1.0", "-o", "-", "-"]
    return subprocess.run(command, input=ASSEMBLY.encode(), capture_output=True, check=True).stdout


def test_definitions_come_from_options_and_from_values(hardware):
    program = cl.Program(
        STORE,
        options='-cl-mad-enable -D "VALUE=SQUARE(3) -LOW + HALF * 4 + FLAG + ON + sizeof(TEXT)" -DFLAG',
        defines={"SQUARE(x)": "((x) * (x))", "LOW": -2, "HALF": np.float32(0.5), "ON": True, "TEXT": '"a b"'},
    )
    assert stored(program) == 9 + 2 + 2 + 1 + 1 + 4
    assert program.kernel_names == ["store"]


@pytest.mark.parametrize("defines", [{"A B": 1}, {"A": "1\n#error"}, {"A": "1 \\"}, {"A": "/* 1"}])
def test_a_definition_cannot_leak_into_the_source(hardware, defines):
    with pytest.raises(ValueError, match=r"macro name|end on its line"):
        cl.Program(STORE, defines=defines)


def test_files_as_users_save_them_build_like_clean_ones(hardware, tmp_path):
    folder, headers = tmp_path / "größe (copy) 'a'", tmp_path / "my headers -D"
    (headers / "deep").mkdir(parents=True)
    folder.mkdir()
    (headers / "deep/ten.h").write_bytes(b"// caf\xe9 in Latin-1\r#define TEN 10")
    (headers / "deep/all.h").write_text('#pragma once\n#include "ten.h"\nconstant int unit = 1;')
    (folder / "é.h").write_text(
        "#include <deep/all.h>\n#define VALUE \\\n\tTEN + unit\n", "utf-8-sig", newline="\r\n"
    )
    text = f'#include "é.h"\n#include "deep/all.h"\n\t/* größe */\n{STORE} // end'
    (folder / "größe.cl").write_text(text, "utf-8-sig", newline="\r\n")
    assert stored(cl.Program.from_file(folder / "größe.cl", include_paths=headers)) == 11


def test_an_include_named_by_a_macro_is_found_and_never_stale(hardware, tmp_path):
    for value in (1, 2):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}\n")
        program = cl.Program(
            f"#include HEADER\n{STORE}", defines={"HEADER": '"value.h"'}, options=["-I", str(tmp_path)]
        )
        assert stored(program) == value


@pytest.mark.skipif(os.name != "posix", reason="Windows keeps a folder that is in use")
def test_a_program_builds_after_the_working_folder_is_deleted(hardware, cache, tmp_path, monkeypatch):
    (folder := tmp_path / "gone").mkdir()
    monkeypatch.chdir(folder)
    folder.rmdir()
    assert stored(cl.Program(STORE, defines={"VALUE": 3})) == 3


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such names")
@pytest.mark.parametrize("name", ['a"b', "a\nb", "a??", "a\\ b"])
def test_headers_are_found_whatever_the_temporary_folder_is_called(
    hardware, cache, tmp_path, monkeypatch, name
):
    (tmp_path / name).mkdir()
    (tmp_path / "value.h").write_text("#define VALUE 4")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / name))
    assert stored(cl.Program(f'#include "value.h"\n{STORE}', include_paths=tmp_path)) == 4


def test_a_build_error_shows_each_offending_line(hardware, tmp_path):
    (tmp_path / "helper.h").write_text("\nint twice(int x) { return 2 * y; }\n")
    path = tmp_path / "bad.cl"
    text = '#include "helper.h"\nkernel void f(global int *a)\n{\n\t/* é */ a[0] = missing;\n}\n'
    path.write_text(text, "utf-8", newline="\r\n")
    with pytest.raises(cl.BuildError) as caught:
        cl.Program.from_file(path, defines={"A": 1, "B": 2})
    message = str(caught.value)
    assert f'File "{path.as_posix()}", line 4\n    /* é */ a[0] = missing;\n{" " * 19}^' in message
    assert 'helper.h", line 2\n    int twice(int x) { return 2 * y; }' in message
    assert "missing" in caught.value.log
    assert isinstance(caught.value, cl.Error)


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: cl.Program(), TypeError, "exactly one"),
        (lambda: cl.Program(STORE.encode()), TypeError, "il="),
        (lambda: cl.Program(STORE.encode("utf-16-le").decode()), cl.BuildError, "UTF-8"),
        (lambda: cl.Program('#include "absent.h"'), cl.BuildError, "absent.h"),
        (lambda: cl.Program(STORE, options="-DVALUE -no-such-option"), cl.BuildError, "no-such-option"),
        (lambda: cl.Program(STORE, options="-cl-std=CL9.0"), cl.BuildError, "takes up to"),
        (lambda: cl.Program(STORE, options="-DVALUE").kernel("stroe"), KeyError, "it has store"),
        (lambda: cl.Program("").kernel("store"), KeyError, "it has none"),
        (lambda: cl.Program.from_file("absent.cl"), FileNotFoundError, "absent.cl"),
        (lambda: cl.Program(binary=b""), cl.BuildError, "binary"),
    ],
)
def test_mistakes_are_named(hardware, mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


@pytest.mark.parametrize(
    ("entry", "line"),
    [
        ("<kernel>:4:8: error: bad", "a[0] = missing;"),
        ("/tmp/cl-core-x_1/1.h:2:5: error: bad", "int helper;"),
        ("error: <source>:2:8 <Spelling=/tmp/a.cl:16:16>: bad", "a[0] = missing;"),
    ],
)
def test_the_logs_of_nvidia_and_old_pocl_lead_to_the_line(hardware, tmp_path, entry, line):
    (tmp_path / "a.h").write_text("int helper;")
    sources = Sources('#include "a.h"\na[0] = missing;', None, [tmp_path], {"A": 1}, hardware._state.hardware)
    assert sources.annotate(entry).splitlines()[::2] == ["error: bad", f"    {line}"]
    assert sources.annotate("<kernel>:1:1: error: before the user's first line") == ""


def test_a_driver_that_builds_nothing_is_called_broken(hardware, cache, monkeypatch):
    attempt = build._attempt
    monkeypatch.setattr(
        build, "_attempt", lambda job: attempt(replace(job, code=b"#include <no_builtins.h>"))
    )
    with pytest.raises(cl.BuildError, match=r"(?s)cannot build any program.*Searched:.*install"):
        cl.Program(STORE)


def test_a_device_without_fp64_refuses_double_and_keeps_literals_single():
    with cl.use_device("baseline"):
        assert stored(cl.Program(STORE, defines={"VALUE": "sizeof(1.5)"})) == 4
        with pytest.raises(cl.BuildError, match=r"(?s)_fp64.*line 2"):
            cl.Program("kernel void f(global float *a)\n{ double x = a[0]; }")


def test_a_binary_keeps_its_signatures_and_is_refused_when_damaged(hardware, tmp_path):
    binary = cl.Program(STORE, defines={"VALUE": 7}).binary
    (tmp_path / "store.bin").write_bytes(binary)
    program = cl.Program.from_file(tmp_path / "store.bin")
    assert stored(program) == 7
    with pytest.raises(TypeError, match="int32, not float32"):
        program.kernel("store")(cl.Buffer(1, np.float32), global_size=1)
    with pytest.raises(cl.BuildError, match="damaged"):
        cl.Program(binary=binary[:-1])


def test_the_drivers_own_binary_loads(hardware):
    source = "kernel void store(global int *a, int value) { a[0] = value; }"
    (binary,) = cl.Program(source).raw.binaries
    assert stored(cl.Program(binary=binary), np.int32(5)) == 5


def test_spirv_runs_with_checked_arguments_where_the_device_takes_it(device, module, tmp_path):
    (tmp_path / "store.spv").write_bytes(module)
    if "spirv" not in device.features:
        with pytest.raises(cl.BuildError, match="'spirv'"):
            cl.Program(il=module)
        return
    program = cl.Program.from_file(tmp_path / "store.spv")
    assert stored(program, -5) == -5
    with pytest.raises(TypeError, match=r"int value.*not float"):
        stored(program, 0.5)
    # Drivers abort the process on some of these.
    newer = module[:4] + np.uint32(0x00090000).tobytes() + module[8:]
    for damaged in [b"", b"text", newer, *(module[:end] for end in range(20, len(module), 6))]:
        with pytest.raises(cl.BuildError, match="SPIR-V"):
            cl.Program(il=damaged)


def test_a_kernel_without_parameters_beside_one_with_some(hardware):
    program = cl.Program("kernel void idle() {} kernel void put(global float *a, float x) { a[0] = x; }")
    values = np.zeros(1, np.float32)
    program.kernel("idle")(global_size=1)
    program.kernel("put")(values, 3, global_size=1)
    assert values[0] == 3


def test_a_warning_with_a_line_does_not_hide_an_error_without_one(hardware):
    source = "void absent(void);\n#warning look here\nkernel void call() { absent(); }"
    sources = cl.Program("kernel void nothing(int n) {}")._executable._sources
    assert not sources.annotate("<source>:1:1: warning: look here\nCannot find symbol absent")
    with pytest.raises(cl.BuildError, match="absent"):
        cl.Program(source).kernel("call")
