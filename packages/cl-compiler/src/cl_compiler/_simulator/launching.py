"""One simulated launch, from its arguments to its event."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

import numpy as np

import cl_core as cl
from cl_compiler._collective.seeds import next_launch_seed
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.types import Type
from cl_compiler._launch.generate import refuse_integer
from cl_compiler._launch.planner import Planner
from cl_compiler._pipeline import Lowered
from cl_compiler._simulator import frames, scheduling
from cl_compiler._simulator.arrays import Watched
from cl_compiler._simulator.captures import Objects, StandIns
from cl_compiler._simulator.groups import Launch
from cl_compiler._simulator.memory import HostArrays
from cl_compiler._simulator.progress import Progress
from cl_compiler._typing.inputs import Seed
from cl_compiler._typing.libraries import is_library_function
from cl_compiler._typing.paths import Path, Step


def launch(
    function: FunctionType,
    lowered: Lowered,
    largest_group: int,
    library: bool,
    arguments: tuple[Any, ...],
    global_size: Any,
    local_size: Any,
    wait_for: Any,
) -> cl.Event:
    """Run a function on flat arguments, to the end. `lowered` is what the device would have run."""
    translation, kernel = lowered.translation, lowered.kernel
    inputs, queue = translation.inputs, cl.queue(translation.device)
    planner = Planner(kernel.name, translation.device, kernel.rank, translation.cooperative, largest_group)
    plan = planner.plan(global_size, local_size)
    assert plan is not None
    items, padded, group = plan[:3]
    if padded is None:
        return queue.marker(wait_for)
    objects = Objects(
        arguments, [*inputs.arrays, *(precondition.path for precondition in inputs.preconditions)]
    )
    for parameter, source in inputs.sources.items():
        if isinstance(source, Path) and parameter.type is Type.I64:
            value = int(objects[source])
            if Type.I64.wrap(value) != value:
                refuse_integer([parameter], [value])
    if wait_for is not None:
        queue.marker(wait_for).wait()
    written = walk.written_buffers(kernel)
    memory = HostArrays(
        {path: objects[path] for path in inputs.arrays},
        {path for path, entry in inputs.arrays.items() if entry.array.memory in written},
    )
    helpers = {
        each for each in objects.values() if isinstance(each, FunctionType) and not is_library_function(each)
    }
    compiled = {id(precondition.expected) for precondition in inputs.preconditions}
    progress = Progress(
        {function, *(each for each in helpers if id(each.__code__) in compiled)},
        {
            step.position
            for step in walk.walk(kernel.body)
            if isinstance(step, nodes.Barrier | nodes.SubGroup)
        },
    )
    watched = {path: Watched(each.array, each) for path, each in memory.origins.items()}
    stand_ins = StandIns(objects, watched, progress.codes)
    paths = {path.key: path for path in objects if path.step is Step.ARGUMENT}
    given = tuple(stand_ins.of(value, paths.get(place)) for place, value in enumerate(arguments))
    code = function.__code__
    split = len(given) - code.co_kwonlyargcount
    keywords = dict(zip(code.co_varnames[code.co_argcount :], given[split:], strict=False))
    # A seed is drawn just where the device would draw one, so that both get the same numbers.
    random = any(isinstance(inputs.sources.get(parameter), Seed) for parameter in kernel.parameters)
    whole = Launch(
        function.__name__,
        functools.partial(stand_ins.of(function), *given[:split], **keywords),
        given,
        translation.device,
        items,
        group[::-1],
        translation.cooperative,
        next_launch_seed() if random else 0,
        progress,
        library,
    )
    # A device never warns, but a user who has asked NumPy to raise is looking for the first NaN.
    quiet: dict[str, Any] = {kind: "ignore" for kind, action in np.geterr().items() if action == "warn"}
    try:
        with np.errstate(**quiet):
            scheduling.run(whole)
    except Exception as error:
        error.__traceback__ = frames.without_ours(error.__traceback__)
        raise
    finally:
        memory.finish()
    return queue.marker()
