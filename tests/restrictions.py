"""The selectors "discrete" and "random:SEED", which take features and limits from the default device."""

import random

import cl_core as cl
from cl_core.extend import FEATURES


def randomly_restricted(seed):
    draw = random.Random(seed)
    return cl.device(0).restricted(
        name=f"random:{seed}",
        type=draw.choice(["cpu", "gpu", "gpu", "gpu"]),
        without=[feature for feature in FEATURES if draw.random() < 0.5],
        max_work_group_size=draw.choice([32, 48, 64, 128, 192, 256, 1024]),
        local_memory_size=draw.choice([16, 24, 32, 48]) << 10,
        max_parameter_size=draw.choice([1024, 4096]),
        compute_units=draw.choice([1, 2, 64]),
    )


def discrete():
    """The default device as a GPU with float64 and memory of its own."""
    return cl.device(0).restricted(
        name="discrete", type="gpu", without=["shared_memory", "svm", "subgroups"], max_work_group_size=256
    )


def resolve(selector):
    """The device for any selector of the tests."""
    if selector == "default":
        return cl.device()
    if selector == "discrete":
        return discrete()
    if selector.startswith("random:"):
        return randomly_restricted(int(selector.removeprefix("random:")))
    return cl.device(selector)
