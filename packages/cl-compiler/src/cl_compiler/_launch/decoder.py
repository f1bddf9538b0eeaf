"""Turn what a kernel wrote to the report log into text and exceptions."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import Any

from cl_compiler._ir.positions import describe
from cl_compiler._ir.types import Position, Type
from cl_compiler._typing.draft import Site
from cl_compiler._typing.values import REGISTER_TYPES, DType


def _part(bits: int, type: Type) -> float | int:
    if type.is_float:
        return float(struct.unpack_from("<f" if type is Type.F32 else "<d", bits.to_bytes(8, "little"))[0])
    return type.wrap(bits)


def _number(words: Iterator[int], dtype: DType, weak: bool) -> Any:
    parts = [_part(next(words), REGISTER_TYPES[dtype]) for _ in range(2 if dtype.kind == "c" else 1)]
    number = dtype.type(complex(*parts) if dtype.kind == "c" else parts[0])
    return number.item() if weak else number


def locate(error: BaseException, position: Position | None, item: tuple[int, ...]) -> BaseException:
    """Add the source line and the work-item to an exception: to its text if it is plain, else as a note."""
    where = f"It was raised by work-item {item[0] if len(item) == 1 else item}."
    plain = type(error).__str__ is BaseException.__str__ and len(error.args) <= 1
    if plain and all(isinstance(argument, str) for argument in error.args):
        error.args = (describe(str(error), position, where),)
    else:
        error.add_note(describe("", position, where).lstrip("\n"))
    return error


class LogDecoder:
    """Decodes the records of one compiled kernel. `nodes.Report` gives their format."""

    def __init__(self, sites: Sequence[Site], rank: int) -> None:
        self._sites = sites
        self._rank = rank

    def _open(self, payload: Sequence[int]) -> tuple[Site, Iterator[int]]:
        pairs = zip(payload[1::2], payload[2::2], strict=True)
        return self._sites[payload[0]], (int(low) | int(high) << 32 for low, high in pairs)

    def _render(self, site: Site, words: Iterator[int]) -> str | BaseException:
        try:
            return site.render(*[_number(words, dtype, weak) for dtype, weak in site.numbers])
        except Exception as error:  # The user's format or exception class failed, as it would in Python.
            return error

    def failure(self, payload: Sequence[int]) -> BaseException:
        """The exception that a failure record stands for."""
        site, words = self._open(payload)
        item = tuple([next(words) for _ in range(self._rank)])[::-1]
        outcome = self._render(site, words)
        if isinstance(outcome, str):
            assert site.exception is not None
            outcome = site.exception(outcome)
        return locate(outcome, site.position, item)

    def message(self, payload: Sequence[int]) -> str:
        """The text that a message record stands for."""
        site, words = self._open(payload)
        outcome = self._render(site, words)
        if isinstance(outcome, str):
            return outcome
        return describe(f"print() failed with {type(outcome).__name__}: {outcome}", site.position) + "\n"
