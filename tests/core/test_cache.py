"""The disk cache saves builds, is never stale, and costs only a rebuild when it is at fault."""

import os

import numpy as np
import pytest

import cl_core as cl
from cl_core._programs import cache as _cache

SOURCE = "typedef int number; kernel void store(global number *a) { a[0] = VALUE; }"


def build(source=SOURCE, **options):
    """Whether the cache had the program, and the value that it stores."""
    program, out = cl.Program(source, **options), np.zeros(1, np.int32)
    program.kernel("store")(out, global_size=1)
    with pytest.raises(TypeError, match="int32"):
        program.kernel("store")(np.zeros(1, np.float32), global_size=1)
    return program.cached, out[0]


def test_a_change_to_any_input_is_a_new_program(hardware, cache, tmp_path):
    (tmp_path / "outer.h").write_text('#include "inner.h"')
    inner, source = tmp_path / "inner.h", f'#include "outer.h"\n{SOURCE}'
    inner.write_text("#define VALUE 1 + MORE")
    assert build(source, include_paths=tmp_path, defines={"MORE": 0}) == (False, 1)
    assert build(source, include_paths=tmp_path, defines={"MORE": 0}) == (True, 1)
    assert build(source, include_paths=tmp_path, defines={"MORE": 5}) == (False, 6)
    before = inner.stat()
    inner.write_text("#define VALUE 2 + MORE")
    os.utime(inner, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert build(source, include_paths=tmp_path, defines={"MORE": 0}) == (False, 2)
    assert not cl.Program(source, include_paths=tmp_path, options="-DMORE=0 -cl-mad-enable").cached
    other = "cpu" if cl.device() is cl.device("baseline") else "baseline"
    assert not cl.Program(source, include_paths=tmp_path, options="-DMORE=0", device=other).cached


def test_damaged_entries_are_rebuilt(hardware, cache):
    build(options="-DVALUE=3")
    for entry in cache.iterdir():
        content = bytearray(entry.read_bytes())
        content[len(content) // 2] ^= 1
        entry.write_bytes(content)
    assert build(options="-DVALUE=3") == (False, 3)
    assert build(options="-DVALUE=3") == (True, 3)


def test_a_folder_that_cannot_be_written_costs_only_a_rebuild(hardware, cache):
    cache.write_text("a file where the folder should be, which stops even root")
    assert build(options="-DVALUE=3") == (False, 3)


def test_the_size_is_bounded_and_other_files_stay(cache, monkeypatch):
    monkeypatch.setenv("CL_CORE_CACHE_SIZE", "0.1")
    cache.mkdir()
    (cache / "notes.txt").write_text("mine")
    names = [_cache.key(str(number)) for number in range(100)]
    for age, name in enumerate(names):
        _cache.store(name, bytes(4000))
        os.utime(cache / f"{name}.clbin", (age, age))
        assert _cache.load(names[0]) == bytes(4000)
        assert sum(entry.stat().st_size for entry in cache.glob("*.clbin")) <= 0.1 * 2**20
    assert _cache.load(names[1]) is None
    assert _cache.load(names[-1]) == bytes(4000)
    assert (cache / "notes.txt").read_text() == "mine"


def test_a_size_of_zero_turns_it_off(hardware, cache, monkeypatch):
    monkeypatch.setenv("CL_CORE_CACHE_SIZE", "0")
    assert build(options="-DVALUE=3") == (False, 3)
    assert not cache.exists()
    monkeypatch.setenv("CL_CORE_CACHE_SIZE", "1GB")
    with pytest.raises(ValueError, match="CL_CORE_CACHE_SIZE"):
        cl.Program(SOURCE)
