"""What `array.flags` gives."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple


class _Basic(NamedTuple):
    c_contiguous: bool
    f_contiguous: bool
    writeable: bool
    owndata: bool


class Flags(_Basic):
    """An array's layout and permissions. As in NumPy, `flags["C_CONTIGUOUS"]` works too."""

    __slots__ = ()

    def __getitem__(self, name: Any) -> Any:
        return getattr(self, _FLAG_KEYS[name.upper()])

    contiguous = property(operator.attrgetter("c_contiguous"))
    fortran = property(operator.attrgetter("f_contiguous"))
    aligned = property(lambda self: True)
    behaved = property(operator.attrgetter("writeable"))
    carray = property(lambda self: self.writeable and self.c_contiguous)
    farray = property(lambda self: self.writeable and self.fnc)
    fnc = property(lambda self: self.f_contiguous and not self.c_contiguous)
    forc = property(lambda self: self.f_contiguous or self.c_contiguous)


_FLAG_KEYS = {
    **{name.upper(): name for name in (*Flags._fields, "contiguous", "fortran", "fnc", "forc")},
    **{key: name for name in ("aligned", "behaved") for key in (name.upper(), name[0].upper())},
    **{key: name for name in ("carray", "farray") for key in (name.upper(), name[:2].upper())},
    **{name[0].upper(): name for name in Flags._fields},
}
