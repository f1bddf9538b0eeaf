"""Finding back ends through the entry point."""

import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from cl_ka_ext import ka, ki

HOOK = "import pluggy\nhookimpl = pluggy.HookimplMarker('kernel_backends')\n"
FINE = "from cl_ka_ext import ki\nclass Backend(ki.Backend): pass\n"
PLUGINS = {
    "crashes": "import no_such_module",
    "exits": "raise SystemExit(3)",
    "misspells": HOOK + "@hookimpl\ndef ki_backend(): return {}",
    "unmarked": "def ki_backends(): return {}",
    "wants_arguments": HOOK + "@hookimpl\ndef ki_backends(config): return {}",
    "raises": HOOK + "@hookimpl\ndef ki_backends(): raise OSError('no licence')",
    "returns_junk": HOOK + "@hookimpl\ndef ki_backends(): return ['cuda']",
    "a_squatter": HOOK + FINE + "@hookimpl\ndef ki_backends(): return {'opencl': Backend}",
    "works": HOOK + FINE + "@hookimpl\ndef ki_backends(): return {'extra': Backend}",
}


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("interface", [ka, ki])
def test_the_built_in_back_ends_come_first(interface):
    assert interface.backends()[:3] == ["opencl", "cpu", "simulator"]


@pytest.mark.parametrize("interface", [ka, ki])
def test_an_unknown_name_lists_the_known_ones(interface):
    with pytest.raises(ValueError, match=r"'cuda'.*'opencl', 'cpu'"):
        interface.backend("cuda")


@pytest.mark.parametrize("interface", [ka, ki])
def test_each_kind_of_array_finds_its_back_end(interface, device):
    for array in (xp.zeros(3, np.int32), cl.Buffer(3, np.int32)):
        assert interface.get_backend(array) == interface.backend("opencl")
        assert interface.get_backend(array).device() is device
    assert (
        interface.get_backend(np.zeros((2, 2)).T) == interface.backend("cpu") != interface.backend("opencl")
    )


@pytest.mark.parametrize(("one", "other"), [("ka", "ki"), ("ki", "ka")])
def test_an_interface_loads_no_opencl_nor_the_other_and_discovery_starts_no_driver(one, other):
    before, after, started = run(f"""
        import json, sys
        from cl_ka_ext import {one}, extend
        before = list(sys.modules)
        import pyopencl
        started = []
        pyopencl.get_platforms = lambda: started.append(1)
        {one}.backends()
        print(json.dumps([before, list(sys.modules), started]))
    """)
    assert not {"pyopencl", "cl_core", "cl_compiler", "cl_array"} & set(before)
    assert "cl_compiler" in after
    assert f"cl_ka_ext.{other}" not in after
    assert not started


def test_each_broken_plug_in_is_named_once_and_the_others_load(tmp_path):
    for name, source in PLUGINS.items():
        (tmp_path / f"{name}.py").write_text(source)
        info = tmp_path / f"{name}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[kernel_backends]\n{name} = {name}\n")
    script = """
        import json, warnings
        from cl_ka_ext import ka, ki
        with warnings.catch_warnings(record=True, action="always") as caught:
            names = ki.backends(), ki.backends(), ka.backends()
        try:
            ki.backend("crashes")
        except ValueError as error:
            assert "no_such_module" in str(error)
        module = type(ki.backend("opencl")).__module__
        print(json.dumps([names, module, [[str(each.message), each.filename] for each in caught]]))
    """
    path = os.pathsep.join([str(tmp_path), *sys.path])
    (first, again, old), module, warned = run(script, PYTHONPATH=path)
    assert first == again
    assert first[:3] == old[:3] == ["opencl", "cpu", "simulator"]
    assert "extra" in first
    assert "extra" not in old
    assert module.startswith("cl_ka_ext.")
    assert {file for _, file in warned} == {"<string>"}
    texts = {text.split("'")[1]: text for text, _ in warned}
    assert len(warned) == len(texts)
    assert texts.keys() == PLUGINS.keys() - {"works"}
    assert "no_such_module" in texts["crashes"]
    assert "unknown hook ki_backend()" in texts["misspells"]
    assert "no licence" in texts["raises"]


def test_without_a_driver_no_back_end_is_functional_and_work_says_why():
    found = run("""
        import json, pyopencl
        pyopencl.get_platforms = lambda: []
        import cl_core
        from cl_ka_ext import ka, ki
        found = []
        for backend in [each.backend(name) for each in (ka, ki) for name in ("opencl", "cpu", "simulator")]:
            try:
                backend.zeros(1, "f4")
            except cl_core.NoDeviceError as error:
                found.append([backend.functional, "pip install" in str(error)])
        print(json.dumps(found))
    """)
    assert found == [[False, True]] * 6
