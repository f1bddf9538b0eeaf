"""A profile names the user's lines."""

import json
import sys
import threading
import time
import uuid

import cl_array as xp
import cl_core as cl


def next_line():
    return __file__, sys._getframe(1).f_lineno + 1


def row_of(profile, line):
    """The words of a line's row."""
    return next(row.split() for row in str(profile).splitlines() if f"lines.py:{line[1]} " in row)


def test_launches_and_copies_belong_to_the_line_that_needed_them(device):
    a = xp.zeros(8, "i4")
    with cl.profile() as profile:
        for _ in range(3):
            b = a + 1
            launching = next_line()
            a[...] = b
        reading = next_line()
        a.get()
    found = [(each.kind, each.line) for each in profile.records]
    assert found[:4] == [("kernel", launching)] * 3 + [("copy", reading)]
    assert row_of(profile, launching)[1:6] == ["a[...]", "=", "b", "3", "0"]
    assert "jit" not in str(profile)


def test_waits_and_builds_are_in_the_table_and_the_trace(device, tmp_path):
    with cl.profile() as profile:
        building = next_line()
        cl.Program(f"kernel void k{uuid.uuid4().hex}() {{}}")
        gate = cl.UserEvent()
        event = cl.queue().marker(gate)
        threading.Timer(0.1, gate.complete).start()
        waiting = next_line()
        event.wait()
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    found = {(each["name"], each["args"].get("line")) for each in events}
    assert {("build", f"{__file__}:{building[1]}"), ("wait", f"{__file__}:{waiting[1]}")} <= found
    assert row_of(profile, building)[-4:-2] == row_of(profile, waiting)[-4:-2] == ["1", "in"]


def test_host_time_goes_to_the_innermost_line_and_a_long_loop_gets_advice(device, direct):
    def rest():
        line = next_line()
        time.sleep(0.02)
        return line

    a, tracer = xp.zeros(8, "i4"), sys.gettrace()
    with cl.profile(host=True) as profile:
        resting = rest()
        assert a.flags.owndata  # This makes a named tuple, whose generated code is not the user's.
        for _ in range(200):
            slicing = next_line()
            a[1:]
    assert sys.gettrace() is tracer
    assert {file for file, _ in profile._clock.runs} == {__file__}
    _, _, runs, amount, unit, *_ = row_of(profile, resting)
    assert runs == "1" and (unit == "s" or (unit == "ms" and float(amount) >= 20))
    assert row_of(profile, slicing)[1:3] == ["a[1:]", "200"]
    assert f"lines.py:{slicing[1]} does many small operations" in str(profile)
