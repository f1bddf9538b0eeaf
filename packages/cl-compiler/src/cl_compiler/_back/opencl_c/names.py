"""Turn users' text into C identifiers and comments."""

from __future__ import annotations

import functools
import re

from cl_compiler._ir.operations import Builtin
from cl_compiler._ir.walk import plain_name

_KEYWORDS = """
    alignas alignof asm auto break case complex const constant constexpr continue default defined do else enum
    extern false for generic global goto if imaginary inline kernel local main noreturn nullptr pipe private
    read_only read_write register restrict return signed sizeof static static_assert struct switch
    thread_local true typedef typeof typeof_unqual uniform union unsigned vec_step void volatile while
    write_only addrspace_cast
"""
_MACROS = "assert errno i386 kernel_exec linux mips offsetof sparc sun unix"
_FUNCTIONS = """
    abs abs_diff acospi add_sat all any asinpi atan2pi atanpi barrier bitselect clamp cross ctz degrees
    distance dot enqueue_kernel enqueue_marker exp10 fast_distance fast_length fast_normalize fdim fract frexp
    hadd isequal isfinite isgreater isgreaterequal isinf isless islessequal islessgreater isnan isnormal
    isnotequal isordered isunordered length lgamma_r logb mad mad24 mad_hi mad_sat max maxmag mem_fence min
    minmag mix modf mul24 nan normalize pown powr prefetch printf radians remquo rhadd rootn rotate round
    select shuffle shuffle2 sign signbit sincos smoothstep step sub_sat tanpi to_global to_local to_private
    upsample wait_group_events
"""
_RESERVED = {*_KEYWORDS.split(), *_MACROS.split(), *_FUNCTIONS.split(), *(item.value for item in Builtin)}
_RESERVED_SHAPE = re.compile(
    r"""
    (bool|u?char|u?short|u?int|u?long|half|bfloat|float|double|quad)(\d+(x\d+)?)?  # scalars and vectors
    | .*_t  # other types
    | [A-Z][A-Z0-9_]+  # macros, which every driver has more of
    | v(load|store).*
    | (any|as|async|atom|atomic|cl|cles|CLK?|convert|get|half|intel|memory|native|py|read|sub_group|work_group
       |write)_.*
    """,
    re.VERBOSE,
)
# Between the characters of a comment mark or a trigraph.
_DANGEROUS_PAIR = re.compile(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)")
_LONGEST_COMMENT = 160


@functools.lru_cache(maxsize=4096)
def _stem(text: str) -> str:
    name = plain_name(text)
    if name[:1].isdigit():
        return f"v{name}"
    return f"{name}_" if name in _RESERVED or _RESERVED_SHAPE.fullmatch(name) else name


class Names:
    """The identifiers of one function. Each is given once, so scopes never matter."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self.counts: dict[str, int] = {}

    def new(self, text: str, fallback: str = "t") -> str:
        """A fresh identifier that is as close to the text as is safe, or else a numbered fallback."""
        name = _stem(text) if text else ""
        prefix = (name if name.endswith("_") else f"{name}_") if name else fallback
        while not name or name in self.taken:
            count = self.counts[prefix] = self.counts.get(prefix, 0) + 1
            name = f"{prefix}{count}"
        self.taken.add(name)
        return name


def comment(text: str) -> str:
    """A one-line comment that no text can end or extend."""
    text = text.strip()
    if len(text) > _LONGEST_COMMENT:
        text = text[:_LONGEST_COMMENT] + "..."
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    return f"/* {_DANGEROUS_PAIR.sub(' ', text)} */"
