"""Run the items of each group in order, each as far as its next barrier.

All items of a group must reach the same barriers. As in compiled code, an item is excused from those of a
function that it has left by an early `return`, and padding is excused from all.
"""

from __future__ import annotations

import ast
import contextlib
import contextvars
import itertools
import operator
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from types import FrameType, FunctionType
from typing import Any

import greenlet  # type: ignore[import-untyped, unused-ignore]

from cl_compiler import _source
from cl_compiler._errors import RaceError
from cl_compiler._intrinsics import running_item
from cl_compiler._simulator.frames import Site
from cl_compiler._simulator.work_items import Group, Item, Launch, Stopped, SubGroup, Wait


def run(launch: Launch, functions: Iterable[FunctionType]) -> None:
    """Run every item. `functions` are the kernel and its helpers."""
    groups = (Group(place, launch.cooperative) for place in itertools.product(*map(range, launch.num_groups)))
    if not launch.cooperative:
        for group in groups:
            for item in _items(launch, group):
                _run_item(item)
        return
    with _Returns(functions).watching() as returns:
        for group in groups:
            _Scheduler(group, [_Task(item) for item in _items(launch, group)], returns).run()


def _items(launch: Launch, group: Group) -> Iterator[Item]:
    width = launch.sub_group_size
    for place, local in enumerate(itertools.product(*map(range, launch.local_size))):
        if place % width == 0:
            sub_group = SubGroup()
        item = Item(launch, group, sub_group, local)
        if all(map(operator.lt, item.position, launch.global_size)):
            yield item


def _run_item(item: Item) -> bool:
    """Call the kernel, and tell whether the item was padding."""
    item.root = sys._getframe()
    token = running_item.set(item)
    try:
        item.launch.body()
    except Stopped:
        return True
    except Exception as error:
        if not isinstance(error, RaceError):
            error.add_note(f"It was raised by work-item {item}.")
        raise
    finally:
        running_item.reset(token)
        item.root = None
    return False


class _Task:
    """An item that can wait."""

    def __init__(self, item: Item) -> None:
        self.item = item
        self.wait: Wait | None = None
        self.is_padding = False
        self.exits: Counter[Site] = Counter()
        """How often it has left each call of a function with early returns, since the group last met."""
        self.early_exits: dict[Site, int] = {}
        """The count at its last early return from each."""
        self.greenlet = greenlet.greenlet(_run_item)
        self.greenlet.gr_context = contextvars.copy_context()

    def place(self) -> object:
        """Equal for items that wait at the same barrier, in the same round of calls."""
        assert self.wait is not None
        site = self.wait.site
        return site, {call: count for call, count in self.exits.items() if site[: len(call)] == call}

    def is_excused_by(self, waiter: _Task) -> bool:
        """Whether this item has returned from a call inside which another waits."""
        assert waiter.wait is not None
        site = waiter.wait.site
        return self.is_padding or any(
            site[: len(call)] == call and count > waiter.exits[call]
            for call, count in self.early_exits.items()
        )


class _Returns:
    """Sees items leave the functions that have an early `return`."""

    def __init__(self, functions: Iterable[FunctionType]) -> None:
        self.task: _Task | None = None
        self.blind = False
        """Whether a profiler holds the hook that this needs. Then any absence from a barrier is excused."""
        self._lines: dict[tuple[str, str], set[int]] = {}
        for function in functions:
            source = _source.definition(function)
            for node in ast.walk(source.node):
                if isinstance(node, ast.FunctionDef) and (lines := set(_early_return_lines(node))):
                    self._lines.setdefault((source.file, node.name), set()).update(lines)

    @contextlib.contextmanager
    def watching(self) -> Iterator[_Returns]:
        """Watch for the length of a block."""
        self.blind = bool(self._lines) and sys.getprofile() is not None
        if self.blind or not self._lines:
            yield self
            return
        sys.setprofile(self._observe)
        try:
            yield self
        finally:
            sys.setprofile(None)

    def _observe(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "return":
            code, task = frame.f_code, self.task
            if task is not None and (lines := self._lines.get((code.co_filename, code.co_name))):
                call = task.item.launch.sites.of(frame.f_back, task.item.root)
                task.exits[call] += 1
                if frame.f_lineno in lines:
                    task.early_exits[call] = task.exits[call]


def _early_return_lines(function: ast.FunctionDef) -> Iterator[int]:
    waiting: list[ast.AST] = [*function.body]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Return) and node is not function.body[-1]:
            yield from range(node.lineno, (node.end_lineno or node.lineno) + 1)
        elif not isinstance(node, (ast.FunctionDef, ast.expr)):
            waiting += ast.iter_child_nodes(node)


class _Scheduler:
    """Runs one group."""

    def __init__(self, group: Group, tasks: list[_Task], returns: _Returns) -> None:
        self._group = group
        self._tasks = tasks
        self._returns = returns
        width = tasks[0].item.launch.sub_group_size
        self._sub_groups = [tasks[start : start + width] for start in range(0, len(tasks), width)]

    def run(self) -> None:
        try:
            self._advance({task: task.item for task in self._tasks})
            while any(task.wait for task in self._tasks):
                self._pass_barrier()
            self._group.check_reads()
        except Exception as error:
            if not isinstance(error, RaceError):
                self._group.check_reads()  # Arbitrary contents are the likelier cause.
            raise
        finally:
            self._returns.task = None
            for task in self._tasks:
                if task.greenlet:
                    task.greenlet.throw()
            self._group.local_arrays.clear()

    def _resume(self, task: _Task, value: Any) -> None:
        self._returns.task = task
        outcome = task.greenlet.switch(value)
        task.wait, task.is_padding = outcome if isinstance(outcome, Wait) else None, outcome is True

    def _advance(self, ready: dict[_Task, Any]) -> None:
        """Resume some items with values, and take each sub-group in turn as far as it gets by itself."""
        for members in self._sub_groups:
            for task in members:
                if task in ready:
                    self._resume(task, ready[task])
            while present := self._meeting(members, whole_group=False):
                values = _values(members, present)
                if values[0][1] is None:
                    self._group.clock += 1
                    members[0].item.sub_group.fenced = self._group.clock
                for task in present:
                    self._resume(task, values)

    def _pass_barrier(self) -> None:
        group, tasks = self._group, self._tasks
        present = self._meeting(tasks, whole_group=True)
        if not present:
            raise self._divergence()
        group.check_reads()
        group.clock += 1
        group.fenced = group.clock
        if len(present) == sum(task.wait is not None for task in tasks):
            for task in present:
                task.exits.clear()
                task.early_exits.clear()
        self._advance(dict.fromkeys(present, _values(tasks, present)))

    def _meeting(self, tasks: list[_Task], whole_group: bool) -> list[_Task]:
        """The items at a barrier from which all the rest are excused, if there is one."""
        waiting = [task for task in tasks if task.wait and task.wait.whole_group is whole_group]
        while waiting:
            first, place = waiting[0], waiting[0].place()
            present = dict.fromkeys(task for task in waiting if task.place() == place)
            if self._returns.blind or all(task in present or task.is_excused_by(first) for task in tasks):
                return list(present)
            waiting = [task for task in waiting if task not in present]
        return []

    def _divergence(self) -> RaceError:
        waiting = [task for task in self._tasks if task.wait]
        # A sub-group that is stuck keeps its whole group from a barrier, so it is the cause.
        waiter = min(waiting, key=lambda task: bool(task.wait and task.wait.whole_group))
        assert waiter.wait is not None
        whole, place = waiter.wait.whole_group, waiter.place()
        absent = next(
            task
            for task in self._tasks
            if (whole or task.item.sub_group is waiter.item.sub_group)
            and not (task.wait and task.place() == place)
            and not task.is_excused_by(waiter)
        )
        other = f"waits at another:\n{absent.wait.line}" if absent.wait else "has ended without reaching it."
        what = "a group reach this barrier" if whole else "a sub-group reach this operation"
        return RaceError(
            f"only some work-items of {what}\nWork-item {waiter.item} waits here:\n{waiter.wait.line}\n"
            f"Work-item {absent.item} {other}\nMove it out of the branch or loop in which they differ."
        )


def _values(tasks: list[_Task], present: list[_Task]) -> list[tuple[int, Any]]:
    here = set(present)
    return [(place, task.wait.value) for place, task in enumerate(tasks) if task.wait and task in here]
