"""The process in which a CPU driver compiles: its death costs a retry, and it never outlives its parent."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyopencl
import pytest

import cl_core as cl
from cl_core._drivers import helper, helper_main
from cl_core.extend import quirks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends signals and reads /proc")


@pytest.fixture(autouse=True)
def _uncached(hardware, monkeypatch):
    if not hardware._state.uses_helper:
        pytest.skip("this driver compiles in the user's process")
    monkeypatch.setenv("CL_CORE_CACHE_SIZE", "0")


def stored(value):
    out = np.zeros(1, np.int32)
    cl.Program(f"kernel void k(global int *a) {{ a[0] = {value}; }}").kernel("k")(out, global_size=1)
    return out[0]


def helper_id(device):
    return device._state.helper("normal")._idle.process.pid


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture
def during_builds(monkeypatch):
    """Append actions to this list. Each is given the id of a helper that has just been sent a build."""
    actions, send = [], helper._Process._send

    def send_and_act(self, message):
        if "code" not in message or not actions:
            return send(self, message)
        os.kill(
            self.process.pid, signal.SIGSTOP
        )  # On a busy machine, it could else finish before the action.
        try:
            send(self, message)
            actions.pop(0)(self.process.pid)
        finally:
            os.kill(self.process.pid, signal.SIGCONT)

    monkeypatch.setattr(helper._Process, "_send", send_and_act)
    return actions


def crash(pid):
    os.kill(pid, signal.SIGALRM)  # LLVM ignores a SIGSEGV that another process sends.


def test_one_helper_serves_every_thread(hardware):
    assert stored(0) == 0
    first = helper_id(hardware)

    def work(value):
        with cl.use_device(hardware):
            return stored(value)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, [1, 2, 3])) == [1, 2, 3]
    assert helper_id(hardware) == first


def test_a_program_is_built_for_a_sub_device_too(hardware):
    part = hardware.raw.create_sub_devices([pyopencl.device_partition_property.EQUALLY, 1])[0]
    context = pyopencl.Context([part])
    with cl.Queue.from_pyopencl(pyopencl.CommandQueue(context)):
        assert stored(4) == 4
        assert is_running(helper_id(cl.device()))


def test_a_helper_that_is_killed_is_replaced_and_builds_as_before(hardware, during_builds):
    plain = hardware._state.helper("scalar")
    plain.stop()
    during_builds.append(lambda pid: os.kill(pid, signal.SIGKILL))
    assert stored(1) == 1
    assert not during_builds
    os.kill(helper_id(hardware), signal.SIGKILL)
    assert stored(2) == 2
    assert plain._idle is None or plain is hardware._state.helper("normal")


def test_a_crash_is_tried_without_the_vectoriser_and_then_reported(hardware, during_builds):
    if quirks(hardware).without_vectoriser:
        during_builds.append(crash)
        assert stored(1) == 1
        assert hardware._state.helper("scalar")._idle.settings["CL_CONFIG_USE_VECTORIZER"] == "false"
        during_builds.append(crash)
    during_builds.append(crash)
    with pytest.raises(cl.BuildError, match="compiler crashed") as caught:
        stored(2)
    assert "installation is broken" not in str(caught.value)
    assert stored(3) == 3


def test_an_interrupted_build_stops_and_its_binary_goes_to_no_other_program(during_builds):
    seen = []

    def interrupt(pid):
        seen.append(pid)
        raise KeyboardInterrupt

    during_builds.append(interrupt)
    with pytest.raises(KeyboardInterrupt):
        stored(1)
    assert not is_running(seen[0])
    assert stored(2) == 2


def test_a_program_with_no_interpreter_builds_itself_and_caches_nothing(hardware, cache, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    hardware._state.helper("normal").stop()
    with pytest.warns(RuntimeWarning, match="no Python interpreter"):
        assert stored(5) == 5
    assert not cache.exists()


def test_forks_and_a_terminals_ctrl_c_leave_the_helper_alone_and_it_ends_with_its_parent(script, environment):
    command = script("""
    import os, signal, sys, time, warnings, cl_core.extend
    warnings.simplefilter("ignore", DeprecationWarning)
    process = cl.device()._state.helper("cautious")._idle.process
    if not os.fork():
        sys.exit()
    os.wait()
    signal.signal(signal.SIGINT, lambda *_: None)
    os.killpg(0, signal.SIGINT)
    cl.Program(SOURCE, options=[cl.extend.CAUTIOUS])
    assert process.poll() is None
    if not os.fork():  # This one holds the helper's pipes open.
        sys.stdin.read()
        os._exit(0)
    print(process.pid, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
    """)
    environment["CL_CORE_CACHE_SIZE"] = "0"
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as parent:
        pid, deadline = int(parent.stdout.readline()), time.monotonic() + 20
        while is_running(pid):
            assert time.monotonic() < deadline
            time.sleep(0.02)


def test_the_helper_starts_without_numpy_or_pyopencl():
    code = f"import runpy, sys; runpy.run_path({helper_main.__file__!r}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert "ctypes" in modules
    assert {"numpy", "pyopencl", "cl_core"}.isdisjoint(modules)
