"""Events that the host completes."""

import weakref

from .._base import fork
from .._devices.selection import Selector
from . import waiting
from .event import Event
from .queue import queue


class UserEvent(Event):
    """An event that the host completes. Commands that list it in `wait_for` are held back until then."""

    __module__ = "cl_core"
    __slots__ = ("__weakref__", "_complete")

    def __init__(self, device: Selector | None = None) -> None:
        current = queue(device)
        raw = waiting.new_user_event(current.device.context)
        super().__init__(raw, current)
        self._serial = 0
        # Nobody could complete an event that was dropped, and its queue would be stuck for good.
        self._complete = weakref.finalize(self, waiting.complete, raw)
        self._complete.atexit = False

    def _finish(self) -> None:
        waiting.wait(self.raw)

    def complete(self) -> None:
        """Let the commands that wait for this event run. Later calls do nothing."""
        fork.check()
        self._complete()
