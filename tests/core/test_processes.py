"""Forks, exits, signals and concurrent processes: nothing hangs or crashes."""

import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples/opencl_c"


def test_importing_starts_no_driver(run):
    body = """
    import pyopencl
    from cl_core._devices import selection
    from cl_core import extend
    assert selection._inventory is None
    if (maps := __import__("pathlib").Path("/proc/self/maps")).exists():
        assert not any(name in maps.read_text() for name in ("intelocl", "libpocl", "nvidia-opencl"))
    """
    assert run(body) == ""


def test_workers_run_with_spawn_and_get_a_prompt_error_with_fork(run):
    body = """
    import multiprocessing, warnings

    def work(value):
        out = cl.Buffer(1, np.int32)
        cl.Program(SOURCE).kernel("store")(out, value, global_size=1)
        return int(out.to_host()[0])

    def use_inherited(number):
        uses = [lambda: store(kept, 1, global_size=1), kept.to_host, event.wait, cl.synchronize, cl.devices]
        uses[number]()

    if __name__ == "__main__":
        warnings.simplefilter("ignore", DeprecationWarning)
        forks = "fork" in multiprocessing.get_all_start_methods()
        if forks:
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert pool.apply(work, [1]) == 1, "a fork before the first use is fine"
        store, kept = cl.Program(SOURCE).kernel("store"), cl.Buffer(1, np.int32)
        event = store(kept, 5, global_size=1)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(work, [2]))
        if forks:
            with multiprocessing.get_context("fork").Pool(1) as pool:
                for task, argument in [(work, 3), *((use_inherited, number) for number in range(5))]:
                    try:
                        pool.apply_async(task, [argument]).get(20)
                    except cl.DeviceError as error:
                        assert "spawn" in str(error)
                    else:
                        raise AssertionError(f"no error from {task.__name__}({argument})")
        print(kept.to_host()[0])
    """
    assert run(body).split() == ["2", "5"]


def test_eight_processes_fill_one_empty_cache(script, environment, cache):
    command = script("""
    import sys
    cl.device().context
    print(flush=True)
    sys.stdin.read()
    program, out = cl.Program("kernel void store(global int *a) { a[0] = 7; }"), np.zeros(1, np.int32)
    program.kernel("store")(out, global_size=1)
    print(out[0], program.cached)
    """)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    environment["CL_CORE_CACHE_DIR"] = str(cache)
    processes = [subprocess.Popen(command, env=environment, text=True, **pipes) for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
        process.stdin = None
    for process in processes:
        output, errors = process.communicate(timeout=120)
        assert (process.returncode, output.split()[:1], errors) == (0, ["7"], "")
    assert subprocess.check_output(command, env=environment, input=b"").split() == [b"7", b"True"]
    assert {entry.suffix for entry in cache.iterdir()} == {".clbin"}


@pytest.mark.parametrize(
    "ending",
    [
        "work()",
        "threading.Thread(target=work).start()",
        "gate = cl.UserEvent(); cl.Buffer(1, np.uint32).fill(0, wait_for=gate); print('done')",
    ],
    ids=["main thread", "another thread", "behind a user event"],
)
def test_a_script_may_end_with_work_queued(run, ending):
    body = f"""
    import threading
    spin = cl.Program(SOURCE).kernel("spin")

    def work():
        with cl.Queue():
            spin(cl.Buffer(1, np.uint32), 1_000_000, global_size=1)
        for _ in range(20):
            event = spin(cl.Buffer.from_host([1], np.uint32), 1_000_000, global_size=1)
        event.add_callback(lambda _: print("done"))

    {ending}
    """
    assert run(body) == "done"


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_ends_each_kind_of_wait_and_then_the_process(script, environment, hardware):
    if "llvmpipe" in hardware.name:
        pytest.skip("the driver blocks a query of a running kernel's status")
    command = script("""
    import asyncio, signal
    signal.signal(signal.SIGINT, signal.default_int_handler)
    spin, a = cl.Program(SOURCE).kernel("spin"), cl.Buffer(1, np.uint32)
    spin(a, 1, global_size=1).wait()
    event = spin(a, 10**11 if cl.device().type == "cpu" else 10**9, global_size=1)
    for wait in (event.wait, a.to_host, lambda: asyncio.run(cl.synchronize_async())):
        try:
            print("waiting", flush=True)
            wait()
        except KeyboardInterrupt:
            print("interrupted", flush=True)
    print("waiting", flush=True)
    cl.synchronize()
    """)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            for answer in ["interrupted\n"] * 3 + [""]:
                assert process.stdout.readline() == "waiting\n"
                time.sleep(0.1)
                process.send_signal(signal.SIGINT)
                sent = time.perf_counter()
                assert process.stdout.readline() == answer
                # Ending the process also takes the system's time to unload the driver.
                assert time.perf_counter() - sent < (1 if answer else 15)
            assert process.stderr.read().splitlines()[-1] == "KeyboardInterrupt"
            assert process.wait() == -signal.SIGINT
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("name", "words"),
    [("vector_add", "50,000"), ("chained_adds", "vadd"), ("pi", "3.14159"), ("matrix_product", "GFLOP/s")],
)
def test_the_examples_check_their_own_results(device, capsys, name, words):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert words in capsys.readouterr().out


def test_the_benchmark_runs(environment):
    command = [sys.executable, "benchmarks/core.py", "--quick", "--only", "launch"]
    output = subprocess.check_output(command, cwd=EXAMPLES.parents[1], env=environment, text=True)
    assert output.count("target 1.3") == 3
