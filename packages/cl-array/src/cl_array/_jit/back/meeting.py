"""How the work-groups of one kernel wait for each other, which OpenCL itself does not offer.

A group can only wait for groups that are running. So each one first enrols, and if some do not come in time,
the others go on without them. All that groups exchange for this is two words of memory. Each launch has a
ticket, which is larger than anything that earlier launches left there, so the words need no clearing.
"""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._base.language import clc, compiler
from cl_array._jit.back.runtime import GroupLaunch
from cl_core import extend
from cl_core.extend import Allocation, View

_WORD = np.dtype(np.int64)
_ROLL, _ARRIVALS, _WORDS = 0, 16, 32
_COUNT_BITS = 16
_COUNT = (1 << _COUNT_BITS) - 1
"""The roll has the groups that have come, and above them the number at which it was closed, or 0."""
_FAILED = 1 << 49
_TICKET = 1 << 50
_LAST_TICKET = _TICKET << 12
_VOLTA = (7, 0)
_PATIENCE = 1 << 18
"""How often a group looks for the others. That takes about a tenth of a second."""

_threads = threading.local()


def can_meet(device: cl.Device) -> bool:
    """Whether a device's groups can exchange data, in a kernel that no watchdog ends."""
    has_atomics = {"ptx", "int64_atomics"} <= device.features
    return has_atomics and (device.compute_capability or ()) >= _VOLTA and not device.has_watchdog


def enrol(words: Any, ticket: int, patience: int, answer: Any) -> tuple[int, int]:
    """This group's place among those that work, and their number. A late group's place is past the end."""
    if clc.local_id(0) == 0:
        clc.atomic_max(words, _ARRIVALS, ticket)
        clc.atomic_max(words, _ROLL, ticket)
        roll = clc.atomic_add(words, _ROLL, 1) + 1
        answer[0] = (roll & _COUNT) - 1
        while roll & _COUNT < clc.num_groups(0) and roll >> _COUNT_BITS & _COUNT == 0:
            patience -= 1
            if patience < 0:
                clc.atomic_cas(words, _ROLL, roll, roll + ((roll & _COUNT) << _COUNT_BITS))
            roll = clc.atomic_or(words, _ROLL, 0)
        answer[1] = roll >> _COUNT_BITS & _COUNT or roll & _COUNT
    clc.barrier()
    return int(answer[0]), int(answer[1])


def meet(words: Any, goal: int) -> bool:
    """For one item of a group: arrive, and wait until the arrivals reach a goal. False if an item failed."""
    compiler.add_and_release(words, _ARRIVALS, 1)
    arrivals = compiler.acquire(words, _ARRIVALS)
    while arrivals < goal:
        arrivals = compiler.acquire(words, _ARRIVALS)
    return bool(arrivals & _FAILED == 0)


def give_up(words: Any) -> None:
    """End every wait, since this item has failed and its group may never arrive."""
    clc.atomic_or(words, _ARRIVALS, _FAILED)


class DeviceLaunch(GroupLaunch):
    """Launches a kernel whose groups meet. Its last parameters are the words, a ticket and the patience."""

    def __init__(self, kernel: Any, width: int, device: cl.Device) -> None:
        super().__init__(kernel, width)
        self.device = device

    def __call__(self, groups: tuple[int], arguments: tuple[Any, ...]) -> None:
        """Launch so many groups. Words serve one thread and queue, so that tickets are used in order."""
        queue = id(cl.queue(self.device)), self.device
        last, words, ticket = getattr(_threads, "latest", (None, None, 0))
        if last != queue or ticket == _LAST_TICKET:
            memory = Allocation(self.device, _WORD.itemsize * _WORDS)
            words, ticket = View(memory, 0, (_WORDS,), (_WORD.itemsize,), _WORD), 0
            extend.fill(words, 0)
        _threads.latest = queue, words, ticket + _TICKET
        super().__call__(groups, (*arguments, words, ticket + _TICKET, _PATIENCE))
