"""The report log, by which kernels send failures and printed values to the host."""

from __future__ import annotations

import bisect
import sys
import warnings
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final, Protocol

import numpy as np
import pyopencl
from pyopencl import _cl

from .._base.locks import new_lock
from .._devices.pool import Block
from . import waiting

if TYPE_CHECKING:
    from .stream import Stream

SERIALS: Final = 2**32 - 1
_HEADER_WORDS = 3
_MOST_NOTES = 20

logs: list[Log] = []


class LogLayout:
    """Places in the log, in uint32 words. A record is `[length, serial, reporter_id, payload...]`."""

    CLAIM: Final = 0
    FAILURE_CURSOR: Final = 1
    MESSAGE_CURSOR: Final = 2
    FAILURE_START: Final = 16
    FAILURE_WORDS: Final = 1 << 12
    MESSAGE_START: Final = FAILURE_START + FAILURE_WORDS
    MESSAGE_WORDS: Final = 1 << 20
    WORDS: Final = MESSAGE_START + MESSAGE_WORDS


class Reporter(Protocol):
    """Decodes the records of one kernel."""

    def failure(self, payload: Sequence[int]) -> BaseException:
        """The exception that a failure record stands for."""

    def message(self, payload: Sequence[int]) -> str:
        """The text that a message record stands for, with its line ending."""


@dataclass(frozen=True, eq=False)
class Failure:
    """The `error` of a launch from `first` to `last` in a `log`. They differ only if the log overflowed."""

    log: Log
    first: int
    last: int
    error: BaseException


class Page(Block):
    """One zeroed buffer of the log.

    A page that holds a record is replaced rather than cleared, so the records of finished launches can be
    read while later launches still run, and reading never waits for those.
    """

    __slots__ = ("failures_read", "last", "last_failed", "messages_read", "words")

    def __init__(self, stream: Stream, words: int) -> None:
        device, size, flags = stream.device, 4 * words, pyopencl.mem_flags
        self.words: memoryview | None = None
        if device._state.shares_memory:
            zeros = np.zeros(words, np.uint32)
            memory = pyopencl.Buffer(device.context, flags.READ_WRITE | flags.USE_HOST_PTR, hostbuf=zeros)
            self.words = zeros.data
        else:
            memory = pyopencl.Buffer(device.context, flags.READ_WRITE, size)
            pyopencl.enqueue_fill_buffer(stream.raw, memory, np.zeros(4, np.uint32), 0, size)
        super().__init__(memory, size)
        self.failures_read = self.messages_read = self.last_failed = 0
        self.last: int | None = None


class Log:
    """The reports of one queue. Launches are numbered from 1; those up to `checked` have been read."""

    def __init__(self, stream: Stream, words: int = LogLayout.WORDS) -> None:
        self.device, self._words = stream.device, words
        self.serial = self.checked = 0
        self.page: Page | None = None
        self.last_launch: pyopencl.Event | None = None
        self.reporters: dict[int, Reporter] = {}
        # The failures still to be raised, oldest first.
        self.failures: dict[Failure, None] = {}
        self._milestone: tuple[int, pyopencl.Event | None] = (0, None)
        self._stream = weakref.ref(stream)
        self._pages: list[Page] = []
        self._reading = new_lock()

    def open_page(self, stream: Stream) -> Page:
        """Start a page for the next launches. The caller holds the device's lock."""
        if self not in logs:
            logs.append(self)
        page = Page(stream, self._words)
        self._pages += [page]
        self.page = page
        return page

    def _read(self, page: Page, start: int, count: int) -> Sequence[int]:
        if page.words is not None:
            return page.words[start : start + count]
        words = np.empty(count, np.uint32)
        if count:
            stream = self._stream()
            with self.device._state.lock:
                queue = (
                    stream.raw if stream is not None and stream.is_idle() else self.device._state.side_queue()
                )
                _cl._enqueue_read_buffer(queue, page.memory, words, 4 * start)
        return words.data

    def _records(self, page: Page, start: int, end: int, upto: int) -> Iterator[tuple[int, Any, list[int]]]:
        """The launch number, reporter and payload of each record of a launch up to `upto`."""
        words = list(self._read(page, start, end - start))
        at = 0
        while at + _HEADER_WORDS <= len(words):
            length, serial, reporter = words[at : at + _HEADER_WORDS]
            number = self.checked + 1 + (serial - 1 - self.checked) % SERIALS
            if length < _HEADER_WORDS or not serial or number > upto or reporter not in self.reporters:
                return
            yield number, self.reporters[reporter], words[at + _HEADER_WORDS : at + length]
            at += length

    def _read_page(self, page: Page, upto: int, text: list[str]) -> bool:
        """Decode a page's new records, and say whether messages were lost."""
        _, failure_words, message_words = self._read(page, 0, 3)
        if not failure_words and not message_words:
            return False
        with self.device._state.lock:
            if page is self.page:
                self.page, page.last = None, self.serial

        start, size = LogLayout.FAILURE_START, LogLayout.FAILURE_WORDS
        end = start + min(failure_words, size)
        for number, reporter, payload in self._records(page, start + page.failures_read, end, upto):
            # An interrupt must find a record either unread or stored, so no call comes between the two.
            read = page.failures_read + _HEADER_WORDS + len(payload)
            self.failures[Failure(self, number, number, reporter.failure(payload))] = None
            page.failures_read, page.last_failed = read, number
        start, size = LogLayout.MESSAGE_START, LogLayout.MESSAGE_WORDS
        end = start + min(message_words, size)
        for _, reporter, payload in self._records(page, start + page.messages_read, end, upto):
            page.messages_read += _HEADER_WORDS + len(payload)
            text.append(reporter.message(payload))

        assert page.last is not None
        if page.last > upto:
            return False
        if failure_words > page.failures_read:
            lost = RuntimeError(
                "more kernel launches failed than the report log holds; synchronize more often"
            )
            self.failures[Failure(self, min(page.last_failed + 1, page.last), page.last, lost)] = None
        self._pages.remove(page)
        return message_words > page.messages_read

    def collect(self, upto: int) -> None:
        """Print the messages and store the failures of the launches up to `upto`, which have finished."""
        with self._reading:
            if upto <= self.checked:
                return
            text: list[str] = []
            overflowed = False
            for page in self._pages[:]:
                overflowed |= self._read_page(page, upto, text)
                if page.last is None or page.last >= upto:
                    break
            with self.device._state.lock:
                self.checked = upto
                if upto == self.serial:
                    self.reporters.clear()
            if text:
                print("".join(text), end="", file=sys.stdout)
        if overflowed:
            warnings.warn(
                f"kernels printed more than {4 * LogLayout.MESSAGE_WORDS >> 20} MiB of values between two "
                "waits; the rest was dropped",
                RuntimeWarning,
                stacklevel=2,
            )

    def _collect_if_done(self, serial: int, launch: pyopencl.Event | None) -> None:
        if serial > self.checked and waiting.status(launch) == 0:
            self.collect(serial)

    def collect_finished(self) -> tuple[int, pyopencl.Event | None]:
        """Collect everything, if the last launch has finished. Returns that launch's number and event."""
        with self.device._state.lock:
            last = self.serial, self.last_launch
        self._collect_if_done(*last)
        return last

    def catch_up(self) -> None:
        """Collect without waiting. If the queue is still busy, try the launches up to the previous call."""
        self._collect_if_done(*self._milestone)
        self._milestone = self.collect_finished()

    def failures_among(self, spans: Sequence[tuple[int, int]]) -> list[Failure]:
        """The stored failures of some launches, given as ranges from a first to a last."""
        failures = list(self.failures)
        lasts = [failure.last for failure in failures]
        found = set()
        for first, last in spans:
            place = bisect.bisect_left(lasts, first)
            while place < len(failures) and failures[place].first <= last:
                found.add(place)
                place += 1
        return [failures[place] for place in sorted(found)]

    def is_settled(self, first: int, last: int) -> bool:
        """Whether the launches `first` to `last` have been read, and have no failure left to raise."""
        return last <= self.checked and not (self.failures and self.failures_among([(first, last)]))

    def free_if_abandoned(self) -> None:
        """If the queue is gone and its launches are over, keep only failures that are still to be raised."""
        if self._stream() is None:
            self.collect_finished()
            with self._reading:
                if self.checked == self.serial:
                    self.page = None
                    self._pages.clear()
                    if not self.failures and self in logs:
                        logs.remove(self)


def combine(failures: Sequence[BaseException]) -> BaseException:
    """The first failure, with the others as its notes."""
    first, *others = failures
    counts: dict[str, int] = {}
    for error in others:
        text = "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
        counts[text] = counts.get(text, 0) + 1
    for text, count in list(counts.items())[:_MOST_NOTES]:
        first.add_note(f"{'A later launch' if count == 1 else f'{count} later launches'} also failed: {text}")
    if unlisted := sum(list(counts.values())[_MOST_NOTES:]):
        first.add_note(f"{unlisted} more launches failed.")
    return first


def raise_first(failures: Sequence[Failure]) -> None:
    """Raise some stored failures as one, if there are any, and forget them."""
    if not failures:
        return
    error = combine([failure.error for failure in failures])
    try:
        raise error
    finally:
        for failure in failures:
            failure.log.failures.pop(failure, None)
        del error, failures, failure  # The traceback refers to this frame.
