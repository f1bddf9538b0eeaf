"""Run the items of each group in order, each as far as its next barrier.

Items may then wait at different places. Those that are furthest behind meet, and go on without the others.
"""

from __future__ import annotations

import contextvars
import itertools
import operator
import sys
from collections.abc import Iterator
from typing import Any

import greenlet  # type: ignore[import-untyped, unused-ignore]

from cl_compiler._errors import BOTH_SIDES, RaceError
from cl_compiler._intrinsics import running_item
from cl_compiler._simulator.groups import Fence, Group, Launch, SubGroup
from cl_compiler._simulator.progress import are_opposite
from cl_compiler._simulator.work_items import Item, Stopped, Wait


def run(launch: Launch) -> None:
    for place in itertools.product(*map(range, launch.num_groups)):
        group = Group(place, launch.cooperative)
        if launch.cooperative:
            _Scheduler(group, [_Task(item) for item in _items(launch, group)]).run()
        else:
            for item in _items(launch, group):
                _run_item(item)


def _items(launch: Launch, group: Group) -> Iterator[Item]:
    width = launch.sub_group_size
    for place, local in enumerate(itertools.product(*map(range, launch.local_size))):
        if place % width == 0:
            sub_group = SubGroup()
        item = Item(launch, group, sub_group, local)
        if all(map(operator.lt, item.position, launch.global_size)):
            yield item


def _run_item(item: Item) -> None:
    item.root = sys._getframe()
    token = running_item.set(item)
    try:
        item.launch.body()
    except Stopped:
        pass
    except Exception as error:
        if not isinstance(error, RaceError):
            error.add_note(f"It was raised by work-item {item}.")
        raise
    finally:
        running_item.reset(token)
        item.root = None


class _Task:
    """An item that can wait."""

    def __init__(self, item: Item) -> None:
        self.item = item
        self.wait: Wait | None = None
        self._greenlet = greenlet.greenlet(_run_item)
        self._greenlet.gr_context = contextvars.copy_context()

    def resume(self, value: Any) -> None:
        """Run to the next wait, or to the end."""
        self.wait = self._greenlet.switch(value)

    def cancel(self) -> None:
        """Unwind an item that has not ended."""
        if self._greenlet:
            self._greenlet.throw()


class _Meeting:
    """The items that wait at the earliest place in the kernel. There may be none."""

    def __init__(self, tasks: list[_Task]) -> None:
        waits = [(number, task, task.wait) for number, task in enumerate(tasks) if task.wait]
        self.wait = min((wait for _, _, wait in waits), key=lambda wait: wait.place, default=None)
        here = [(number, task, wait) for number, task, wait in waits if self.wait and wait.joins(self.wait)]
        self.tasks = [task for _, task, _ in here]
        self.items = frozenset(task.item for task in self.tasks)
        self.values = [(number, wait.value) for number, _, wait in here]


class _Scheduler:
    """Runs one group."""

    def __init__(self, group: Group, tasks: list[_Task]) -> None:
        self._group = group
        self._tasks = tasks
        width = tasks[0].item.launch.sub_group_size
        self._sub_groups = [tasks[start : start + width] for start in range(0, len(tasks), width)]
        self._last_barrier: _Meeting | None = None

    def run(self) -> None:
        try:
            self._advance({task: task.item for task in self._tasks})
            while (meeting := _Meeting(self._tasks)).wait:
                if meeting.wait.value is None:
                    self._check_sides(meeting)
                self._check_reads()
                self._group.fence = self._fence(meeting.wait, meeting)
                self._advance(dict.fromkeys(meeting.tasks, meeting.values))
            self._check_reads()
        except Exception as error:
            if not isinstance(error, RaceError):
                self._check_reads()  # An uninitialised read is the more likely cause.
            raise
        finally:
            for task in self._tasks:
                task.cancel()
            self._group.local_arrays.clear()

    def _advance(self, ready: dict[_Task, Any]) -> None:
        """Resume some items with values, and take each sub-group in turn as far as it gets by itself."""
        for members in self._sub_groups:
            for task in members:
                if task in ready:
                    task.resume(ready[task])
            while (meeting := _Meeting(members)).wait and not meeting.wait.whole_group:
                if meeting.wait.value is None:
                    members[0].item.sub_group.fence = self._fence(meeting.wait, meeting)
                for task in meeting.tasks:
                    task.resume(meeting.values)

    def _check_reads(self) -> None:
        for origin in self._group.local_arrays.values():
            origin.check_reads()

    def _fence(self, wait: Wait, meeting: _Meeting) -> Fence:
        self._group.clock += 1
        return Fence(self._group.clock, wait.place, meeting.items)

    def _check_sides(self, meeting: _Meeting) -> None:
        last, self._last_barrier = self._last_barrier, meeting
        if not (last and last.wait and meeting.wait and last.items.isdisjoint(meeting.items)):
            return
        if are_opposite(last.wait.place, meeting.wait.place):
            raise RaceError(
                f"{BOTH_SIDES}\nWork-item {last.tasks[0].item} waited here:\n{last.wait.line}\n"
                f"Work-item {meeting.tasks[0].item} waits here:\n{meeting.wait.line}"
            )
