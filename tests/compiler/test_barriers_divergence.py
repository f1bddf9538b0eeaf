"""Barriers, group operations and shuffles involve the items that reach them in the same round."""

import dataclasses
import functools
import linecache
import operator
import random

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from cl_compiler._ir import nodes, walk

GROUP = 8
X = np.random.default_rng(3).integers(0, 5, (3, GROUP))


def check(function, expected):
    """Launch on the device and in the simulator, with a group for each row of X."""
    kernel = clc.kernel(function)
    for simulated in (False, True):
        out = np.zeros(X.size, np.int64)
        with clc.simulate(simulated):
            kernel(X.ravel(), out, global_size=X.size, local_size=GROUP)
        np.testing.assert_array_equal(out.reshape(X.shape), expected, f"{simulated=}")


def total(value):
    return clc.group_reduce(operator.add, value)


def among(present, values=X):
    """For the items that are present, the sum over those of their group. For the others, zero."""
    return present * (present * values).sum(1, keepdims=True)


def test_a_reduction_under_the_usual_guard(target):
    @clc.kernel
    def guarded(x, out):
        i = clc.global_id()
        if i < len(x):
            out[i] = total(x[i])

    out = np.zeros(96, np.int32)
    guarded(np.ones(37, np.int32), out, global_size=96, local_size=32)
    assert out.tolist() == [32] * 32 + [5] * 5 + [0] * 59


def test_a_barrier_leaves_the_guard_of_an_index_in_force(target):
    def look_up(x, out):
        i = clc.global_id()
        j = (x[i] % 2) << 40
        if 0 <= j < len(x):
            clc.barrier()
            out[i] = x[j] + 1

    check(look_up, (X % 2 == 0) * (X[0, 0] + 1))


def test_each_side_of_a_branch_has_its_own_operation(target):
    def sides(x, out):
        i = clc.global_id()
        out[i] = total(x[i]) if x[i] % 2 else clc.group_scan(operator.add, 1)
        out[i] += 100 * total(1)

    odd = X % 2 == 1
    check(sides, among(odd) + ~odd * np.cumsum(~odd, 1) + 100 * GROUP)


def test_items_meet_in_the_same_call_that_a_built_in_makes():
    fold = functools.reduce

    def calls(x, out):
        i = clc.global_id()
        out[i] = sum(map(lambda k: total(1) if x[i] != k else 0, (0, 1, 2)))  # noqa: C417
        out[i] += 100 * fold(lambda so_far, k: so_far + (total(1) if x[i] != k else 0), (0, 1, 2), 0)
        out[i] += 10_000 * max((0, 1, 2), key=lambda k: total(1) * 3 + k if x[i] != k else 0)

    counts = np.array([among(k != X, 1) for k in range(3)])
    largest = np.argmax((counts * 3 + np.arange(3)[:, None, None]) * (counts > 0), 0)
    check(calls, 101 * counts.sum(0) + 10_000 * largest)


def test_items_meet_in_the_same_round_whatever_they_skipped(target):
    def count_multiples(value, divisor):
        for k in range(1, 4):
            if value % k == 0 and k >= divisor:
                return total(k)
        return 0

    def rounds(x, out):
        i = clc.global_id()
        for k in range(x[i]):
            if (i + k) % 3 == 0:
                continue
            out[i] += total(x[i])
            if (i + k) % 5 == 0:
                break
        left = x[i]
        while total(left) > 4 and left:
            left -= 1
        out[i] += 100 * left + 1000 * count_multiples(x[i], 2)
        out[i] += 100_000 * sum(total(1) for k in range(3) if x[i] != k)

    ids, expected, broken = np.arange(X.size).reshape(X.shape), 0, np.zeros(X.shape, bool)
    for k in range(X.max()):
        present = (k < X) & ~broken & ((ids + k) % 3 != 0)
        expected += among(present)
        broken |= present & ((ids + k) % 5 == 0)
    left = X
    for _ in range(X.max()):
        left = left - ((left.sum(1, keepdims=True) > 4) & (left > 0))
    expected += 100 * left + 1000 * (among(X % 2 == 0, 2) + among(X == 3, 3))
    check(rounds, expected + 100_000 * sum(among(k != X, 1) for k in range(3)))


def test_items_part_over_atomics_and_private_arrays(target):
    def tickets(x, out):
        i, drawn, own = clc.global_id(), clc.local_array(1, np.int32), np.zeros(5, np.int64)
        drawn[0] = 0
        own[x[i]] = 1
        clc.barrier()
        if own[x[0]]:
            out[i] = total(x[i])
        count = 0
        if clc.atomic_add(drawn, 0, 1) < 3:
            count = total(1)
        out[i] += 100 * total(count)

    check(tickets, among(X[0, 0] == X) + 900)


def test_an_item_that_fails_in_an_uneven_loop_is_left_out_from_then_on(target):
    @clc.kernel
    def walk_on(rounds, steps, out):
        j = clc.local_id()
        for k in range(rounds[j]):
            out[j] += total(steps[j + k])

    out = cl.Buffer.from_host(np.zeros(4, np.int64))
    with pytest.raises(IndexError, match=r"index 4 .* `steps`"):
        walk_on(np.array([3, 0, 1, 3]), np.ones(4, np.int64), out, global_size=4, local_size=4)
    assert out.to_host().tolist() == [3 + 1 + 1, 0, 3, 3]


def test_a_tree_reduction_whose_items_drop_out(target):
    def tree(x, out):
        sums, j = clc.local_array(GROUP, np.int64), clc.local_id()
        sums[j] = x[clc.global_id()]
        half = GROUP // 2
        while j < half:
            clc.barrier()
            sums[j] += sums[j + half]
            half //= 2
        clc.barrier()
        out[clc.global_id()] = sums[0]

    check(tree, among(X >= 0))


def test_sub_groups_part_from_each_other_and_within_themselves(device, target):
    if "subgroups" not in device.features:
        pytest.skip("the device has no sub-groups")

    @clc.kernel
    def count(out):
        row = out[clc.global_id(0), clc.global_id(1)]
        team, lane = clc.sub_group_id(), clc.sub_group_local_id()
        row[:2] = team, lane
        for _ in range(team % 3):
            row[2] += clc.sub_group_reduce(operator.add, 1)
        if lane % 4:
            row[3] = clc.shuffle_down(lane, 1)
            row[4] = clc.sub_group_all(lane % 4 > 0)
        row[5] = total(1)

    for simulated in (False, True):
        with clc.simulate(simulated):
            count(out := np.zeros((4, 32, 6), np.int64), global_size=(4, 32), local_size=(4, 32))
        team, lane, *found = out.reshape(-1, 6).T
        below = (lane % 4 > 0) * (lane + (lane % 4 < 3))
        np.testing.assert_array_equal(
            found, [team % 3 * np.bincount(team)[team], below, lane % 4 > 0, [128] * 128]
        )


def in_if_and_else(x, out):
    if x[clc.global_id()] % 2:
        clc.barrier()
        out[clc.global_id()] = 1
    else:
        clc.barrier()  # The second.
        out[clc.global_id()] = 2


def before_and_after_a_jump(x, out):
    for _ in range(2):
        if x[clc.global_id()] % 2:
            clc.barrier()
            out[clc.global_id()] = 1
            continue
        clc.barrier()  # The second.
        out[clc.global_id()] = 2


@pytest.mark.parametrize("function", [in_if_and_else, before_and_after_a_jump])
def test_barriers_on_both_sides_are_an_error_once_a_group_splits(target, function):
    kernel, out = clc.kernel(function), np.zeros(8, np.int64)
    for simulated in (False, True):
        with clc.simulate(simulated):
            kernel(np.arange(8) // 4, out, global_size=8, local_size=4)
            assert out.tolist() == [2] * 4 + [1] * 4
            with pytest.raises(clc.RaceError, match=r"(?s)both sides of a branch.*# The second"):
                kernel(np.arange(8), out, global_size=8, local_size=4)


def test_a_barrier_does_not_hold_back_an_item_that_skips_it():
    @clc.kernel
    def overtake(out):
        shared, j = clc.local_array(2, np.int64), clc.local_id()
        shared[j] = 1
        if j == 0:
            clc.barrier()
            out[0] = shared[1]
        shared[j] = 2

    with clc.simulate(), pytest.raises(clc.RaceError, match=r"data race on `shared\[1\]`"):
        overtake(np.zeros(1, np.int64), global_size=2, local_size=2)


def test_control_that_a_group_agrees_on_needs_no_vote(monkeypatch):
    @clc.kernel(boundscheck=False)
    def agreed(x, limits):
        i = clc.global_id()
        while total(x[i]) > limits[clc.group_id()]:
            x[i] //= 2
            if limits[0] > 1:
                clc.barrier()
            else:
                clc.barrier()
                x[i] -= 1

    with cl.use_device("baseline"):
        # On top of PoCL, the workarounds for that driver would add barriers of their own.
        sound = dataclasses.replace(cl.device()._quirks, misjudges_loops=False, misjudges_barriers=False)
        monkeypatch.setattr(cl.device(), "_quirks", sound)
        body = agreed.compile(np.zeros(8, np.int32), np.zeros(1, np.int32))._variant.lowered.kernel.body
    assert sum(isinstance(step, nodes.Barrier) for step in walk.walk(body)) == 3 + 2


def test_an_old_pocl_gets_no_barrier_that_a_group_can_skip(device, monkeypatch):
    monkeypatch.setattr(device, "_quirks", dataclasses.replace(device._quirks, misjudges_barriers=True))

    def sometimes(x, out):
        if clc.group_id() == 0:
            return
        if clc.group_id() == 1:
            for _ in range(clc.group_id() + 1):
                clc.barrier()
                out[clc.global_id()] += 1
        out[clc.global_id()] += 1

    check(sometimes, np.repeat([[0], [3], [1]], GROUP, 1))
    # The workaround for loops adds a barrier of its own, after the loop's last jump.
    monkeypatch.setattr(device, "_quirks", dataclasses.replace(device._quirks, misjudges_loops=False))
    body = clc.kernel(sometimes).compile(X[0], X[1])._variant.lowered.kernel.body
    steps = walk.walk(body)
    branches = [step for step in steps if isinstance(step, nodes.If | nodes.For)]
    assert nodes.Barrier not in map(type, walk.walk(branches))
    last = max(place for place, step in enumerate(steps) if isinstance(step, nodes.Barrier))
    assert walk.JUMPS.isdisjoint(map(type, steps[:last]))


class Program:
    """A random kernel with no race, whose control depends on each item's data."""

    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []
        self.line(0, "def helper(x, out, shared, i, j, s):")
        self.block(2, False, False)
        self.line(1, "return s")
        self.line(0, "def sample(x, out):")
        self.line(1, f"shared, i, j = clc.local_array({GROUP}, np.int64), clc.global_id(), clc.local_id()")
        self.line(1, "shared[j] = s = int(x[i])")
        self.block(3, False, True)
        self.line(1, "out[i] += s")
        self.source = "\n".join(self.lines) + "\n"

    def line(self, depth, text):
        self.lines.append("    " * depth + text)

    def number(self):
        return self.random.choice(
            ["s % 3", "s % 2", "j % 3", "int(x[i]) // 2", "clc.group_id()", "int(x[1])"]
        )

    def block(self, room, in_loop, is_kernel, depth=1):
        pick = self.random.choice
        for _ in range(self.random.randint(2 if depth == 1 else 1, 3)):
            kinds = ["meet"] * 3 + ["work", "jump", "barrier"] + ["if", "if", "for", "while"] * (room > 1)
            kind, name = pick(kinds + ["call"] * is_kernel + ["jump"] * in_loop), f"k{len(self.lines)}"
            if kind == "meet":
                self.line(
                    depth, f"s = (s + {pick(['total(s)', 'clc.group_scan(operator.add, s + j)'])}) % 101"
                )
            elif kind == "work":
                self.line(depth, f"if {self.number()}: out[i] += s")
            elif kind == "barrier":
                self.line(depth, "total(0); shared[j] = s; clc.barrier(); s += int(shared[j - 1]); total(0)")
            elif kind == "call":
                self.line(depth, "s = helper(x, out, shared, i, j, s)")
            elif kind == "jump":
                jump = pick(["return" if is_kernel else "return s + 1"] + ["break", "continue"] * 2 * in_loop)
                self.line(depth, f"if {self.number()} == 1: {jump}")
            elif kind == "if":
                for head in (f"if {self.number()}:", "else:")[: pick([1, 2])]:
                    self.line(depth, head)
                    self.block(room - 1, in_loop, is_kernel, depth + 1)
            else:
                if kind == "for":
                    self.line(depth, f"for {name} in range({pick([self.number(), 2])}):")
                else:
                    self.line(depth, f"{name} = {self.number()}")
                    self.line(depth, f"while ({name} := {name} - 1) >= 0:")
                self.block(room - 1, True, is_kernel, depth + 1)

    def outcomes(self):
        """What the device gives, and what the simulator does."""
        name = f"<divergent {hash(self.source)}>"
        linecache.cache[name] = (0, None, self.source.splitlines(True), name)
        namespace = {"clc": clc, "np": np, "operator": operator, "total": total}
        exec(compile(self.source, name, "exec"), namespace)
        kernel = clc.kernel(namespace["sample"])
        for simulated in (False, True):
            out = np.zeros(X.size, np.int64)
            try:
                with clc.simulate(simulated):
                    kernel(X.ravel(), out, global_size=X.size, local_size=GROUP)
            except clc.RaceError as error:
                assert "both sides" in str(error), self.source
                yield "both sides"
            else:
                yield out.tolist()


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 100), marks=pytest.mark.slow)])
def test_random_kernels_give_what_the_simulator_does(target, seeds):
    for seed in seeds:
        program = Program(seed)
        compiled, simulated = program.outcomes()
        assert compiled == simulated, program.source
