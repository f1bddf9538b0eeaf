"""Sub-group operations agree with the layout that the device itself reports."""

import itertools

import numpy as np
import pytest

import cl_compiler as clc

SIZE = 70  # No multiple of any width, so the last sub-group of each group is short.


def compose(first, second):
    return first[0] * second[0] % 10007, (first[1] * second[0] + second[1]) % 10007


def launch(device, kernel, *arguments, groups=2):
    """Launch, and say so; or check that a device without sub-groups names what it lacks."""
    if "subgroups" in device.features:
        kernel(*arguments, global_size=groups * SIZE, local_size=SIZE)
        return True
    with pytest.raises(clc.CompileError, match="a sub-group operation needs subgroups"):
        kernel(*arguments, global_size=groups * SIZE, local_size=SIZE)
    return False


def locate(places):
    i = clc.global_id()
    places[i] = clc.group_id(), clc.sub_group_id(), clc.sub_group_local_id()
    return i


def teams(places, present=None):
    """For each sub-group, its items by lane."""
    found = {}
    for item, (group, number, lane) in enumerate(places.tolist()):
        if present is None or present[item]:
            found.setdefault((group, number), {})[lane] = item
    return [dict(sorted(team.items())) for team in found.values()]


def test_queries_describe_a_partition_of_the_group(device, target):
    @clc.kernel
    def ask(places, sizes):
        sizes[locate(places)] = clc.sub_group_size(), clc.num_sub_groups()

    places, sizes = np.zeros((2 * SIZE, 3), np.int32), np.zeros((2 * SIZE, 2), np.int32)
    if launch(device, ask, places, sizes):
        ((width, count),) = set(map(tuple, sizes.tolist()))
        assert count == -(-SIZE // width)
        assert places.tolist() == [[i // SIZE, *divmod(i % SIZE, width)] for i in range(2 * SIZE)]


@pytest.mark.parametrize("share", [1, 0.6])
def test_shuffles_votes_and_folds(device, target, share):
    @clc.kernel
    def exchange(places, present, maps, moved, votes, folds):
        i = locate(places)
        if share < 1 and not present[i]:
            return
        big = (i << 34) + i
        moved[i, :2] = clc.shuffle(big, 2), clc.shuffle(big, maps[i, 0] % 40 - 4)
        moved[i, 2:] = clc.shuffle_down(big, 3), clc.shuffle_up(big, 1), clc.shuffle_xor(big, 5)
        value = maps[i, 0], maps[i, 1]
        votes[i] = clc.sub_group_all(value[0] % 16), clc.sub_group_any(value[0] % 16 == 1)
        folds[i, 0] = clc.sub_group_reduce(compose, value)
        folds[i, 1] = clc.sub_group_scan(compose, value)
        folds[i, 2] = clc.sub_group_scan(compose, value, (3, 5))

    random, count = np.random.default_rng(0), 6 * SIZE
    present, maps = random.random(count) < share, random.integers(1, 10007, (count, 2), np.int32)
    places, folds = np.zeros((count, 3), np.int32), np.zeros((count, 3, 2), np.int32)
    moved, votes = np.zeros((count, 5), np.int64), np.zeros((count, 2), bool)
    if not launch(device, exchange, places, present, maps, moved, votes, folds, groups=6):
        return
    for team in teams(places, present):
        items = list(team.values())
        for lane, item in team.items():
            sources = [2, maps[item, 0] % 40 - 4, lane + 3, lane - 1, lane ^ 5]
            assert moved[item].tolist() == [team.get(source, item) * (2**34 + 1) for source in sources]
        residues = maps[items, 0] % 16
        assert (votes[items] == [residues.all(), (residues == 1).any()]).all()
        values = list(map(tuple, maps[items].tolist()))
        inclusive = list(itertools.accumulate(values, compose))
        exclusive = list(itertools.accumulate(values, compose, initial=(3, 5)))[:-1]
        np.testing.assert_array_equal(
            folds[items].swapaxes(0, 1), [inclusive[-1:] * len(items), inclusive, exclusive]
        )


def test_a_sub_group_barrier_orders_local_memory(device, target):
    @clc.kernel
    def first_of_each(places, out):
        i = locate(places)
        shared = clc.local_array(SIZE, np.int32)
        shared[clc.local_id()] = i
        clc.sub_group_barrier()
        out[i] = shared[clc.local_id() - clc.sub_group_local_id()]

    places, out = np.zeros((2 * SIZE, 3), np.int32), np.zeros(2 * SIZE, np.int32)
    if launch(device, first_of_each, places, out):
        np.testing.assert_array_equal(out, np.arange(2 * SIZE) - places[:, 2])


def test_a_kernel_can_ask_first(device):
    @clc.kernel
    def total(out):
        if clc.has_feature("subgroups"):
            partial, leader = clc.sub_group_reduce(np.add, np.int32(1)), clc.sub_group_local_id() == 0
        else:
            partial, leader = clc.group_reduce(np.add, np.int32(1)), clc.local_id() == 0
        if leader:
            clc.atomic_add(out, 0, partial)

    out = np.zeros(1, np.int32)
    total(out, global_size=2 * SIZE, local_size=SIZE)
    assert out[0] == 2 * SIZE


def test_the_sub_groups_of_a_group_with_two_axes_hold_each_item_once(device, target):
    @clc.kernel
    def count(out):
        members = clc.sub_group_reduce(np.add, np.int32(1))
        if clc.sub_group_local_id() == 0:
            clc.atomic_add(out, 0, members)

    if "subgroups" not in device.features:
        pytest.skip("the device has no sub-groups")
    count(out := np.zeros(1, np.int32), global_size=(6, 10), local_size=(3, 10))
    assert out[0] == 60
