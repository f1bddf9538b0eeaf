"""The selector "random:SEED": the default device with seeded random features and limits taken away."""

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


def resolve(selector):
    """The device for any selector of the tests."""
    if selector == "default":
        return cl.device()
    if selector.startswith("random:"):
        return randomly_restricted(int(selector.removeprefix("random:")))
    return cl.device(selector)
