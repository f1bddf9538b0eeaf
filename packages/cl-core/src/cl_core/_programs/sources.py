"""Gathering a program's OpenCL C: its text, its definitions and the files that it includes.

Includes are resolved here, and the driver reads copies under plain names. So the cache key covers exactly
the text that is built, and no path has to survive a driver's own splitting of its options.
"""

from __future__ import annotations

import math
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyopencl

from .._base.errors import BuildError
from .._devices.device import Device

_INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
_ANY_INCLUDE = re.compile(r"#[ \t\\\n]*include|__has_include")
_MACRO = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?", re.ASCII)
_FOLDER = "\0"  # Stands for the folder of the copies; no source contains it.
_PYOPENCL_HEADERS = Path(pyopencl.__file__).parent / "cl"
MOST_FILES = 4096


@dataclass(frozen=True)
class SourceFile:
    """A file's text, and the name that the driver's log gives it."""

    name: str
    text: str


def read_text(path: Path) -> str:
    """A source file. Bytes that are not UTF-8 can only be in comments and strings, and are replaced."""
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:  # It was deleted, so it holds no header.
        return _PYOPENCL_HEADERS


def _file(name: str, text: str) -> SourceFile:
    name = "".join(c if c.isprintable() and c not in '"?' else "_" for c in name.replace("\\", "/"))
    if "\0" in text:
        raise BuildError(f"{name} is not OpenCL C in UTF-8: it contains a NUL character")
    return SourceFile(name, re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))


def _literal(value: object) -> str:
    match value:
        case None:
            return ""
        case str():
            return value
        case bool() | np.bool_():
            return str(int(value))
        case int() | np.integer():
            return f"({value:d})" if value < 0 else f"{value:d}"
        case float() | np.floating() if math.isfinite(value):
            text = repr(float(value)) + ("f" if isinstance(value, np.float32 | np.float16) else "")
            return f"({text})" if text.startswith("-") else text
        case float() | np.floating():
            return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "(-INFINITY)"
    raise TypeError(f"a definition must be a string, a number or None, not {type(value).__name__}")


def _definitions(defines: Mapping[str, object]) -> Iterator[str]:
    for name, value in defines.items():
        text = _literal(value)
        if not _MACRO.fullmatch(name):
            raise ValueError(f"{name!r} is not a valid macro name")
        outside_strings = re.sub(r'"(\\.|[^"\\])*"', "", text)
        if re.search(r"[\0\r\n]|(\\|\?\?/)\s*$", text) or re.search(r"/\*(?!.*\*/)", outside_strings):
            raise ValueError(f"the definition of {name} must end on its line: {text!r}")
        yield f"#define {name} {text}"


def _restrictions(device: Device) -> Iterator[str]:
    """Hide from the source what a restricted device's hardware would accept."""
    hardware = device._state.hardware
    for name in sorted(hardware.extensions - device.extensions):
        yield f"#undef {name}"
    if "fp64" in hardware.features - device.features:
        yield "#undef __opencl_c_fp64"
        for width in ("", 2, 3, 4, 8, 16):
            yield f"#define double{width} this_device_has_no_fp64"


class Sources:
    """A program's `files`, the main one first. `complete` is false if an #include names a macro."""

    def __init__(
        self,
        text: str,
        path: Path | None,
        include_paths: Sequence[Path],
        defines: Mapping[str, object],
        device: Device,
    ) -> None:
        self.files = [_file("<source>" if path is None else str(path), text)]
        self.complete = True
        beside = _working_folder() if path is None else path.absolute().parent
        self.search_path = [*include_paths, beside, _PYOPENCL_HEADERS]
        self._folders = [beside]
        self._numbers: dict[Path, int] = {}
        self.texts: list[str] = []
        while len(self.texts) < len(self.files):
            self.texts.append(self._rewrite(len(self.texts)))
        self.texts[0] = "\n".join([*_restrictions(device), *_definitions(defines), self.texts[0]])

    def _rewrite(self, number: int) -> str:
        file = self.files[number]

        def redirect(match: re.Match[str]) -> str:
            directive, quoted, bracketed = match.groups()
            folders = [self._folders[number], *self.search_path] if quoted else self.search_path
            found = next(filter(os.path.isfile, (folder / (quoted or bracketed) for folder in folders)), None)
            # One that is missing may be in a branch that is not compiled; if not, the driver will say so.
            return match[0] if found is None else f'{directive}"{_FOLDER}/{self._number(found)}.h"'

        text, count = _INCLUDE.subn(redirect, file.text)
        self.complete &= count == len(_ANY_INCLUDE.findall(file.text))
        return f'#line 1 "{file.name}"\n{text}\n'

    def _number(self, path: Path) -> int:
        real = path.resolve()
        if real not in self._numbers:
            if len(self.files) > MOST_FILES:
                raise BuildError(f"{self.files[0].name} includes more than {MOST_FILES} files")
            self._numbers[real] = len(self.files)
            self.files.append(_file(os.path.normpath(path), read_text(path)))
            self._folders.append(path.parent)
        return self._numbers[real]

    @contextmanager
    def for_driver(self) -> Iterator[str]:
        """The main text, while copies of the files that it includes exist."""
        if len(self.texts) == 1:
            yield self.texts[0]
            return
        # An #include cannot escape a quote or a trigraph, and NVIDIA's driver refuses one with a backslash.
        parent = Path(tempfile.gettempdir()).as_posix()
        plain = parent.isprintable() and not re.search(r'["\\]|\?\?', parent)
        with tempfile.TemporaryDirectory(prefix="cl-core-", dir=parent if plain else "/tmp") as folder:
            main, *headers = (text.replace(_FOLDER, Path(folder).as_posix()) for text in self.texts)
            for number, text in enumerate(headers, 1):
                Path(folder, f"{number}.h").write_text(text, encoding="utf-8", errors="replace")
            yield main

    def annotate(self, log: str) -> str:
        """A build log with the offending line under each message. Empty if no error names a line."""
        # Each name that a log may use, its file, and the lines that we put before the file's first.
        files = {file.name: (file, 0) for file in self.files}
        # NVIDIA's compiler ignores #line, and names the main text and the copies.
        files["<kernel>"] = self.files[0], self.texts[0].partition("#line 1 ")[0].count("\n") + 1
        files |= {f"/{number}.h": (file, 1) for number, file in enumerate(self.files) if number}
        names = "|".join(map(re.escape, files))
        place = re.compile(rf"(?:\S*cl-core-\w+)?({names}):(\d+):(\d+)(?: <Spelling=.*?:\d+:\d+>)?: ?")
        texts = {file: file.text.split("\n") for file in self.files}
        report: dict[str, None] = {}
        named = False
        for entry in log.splitlines():
            match = place.search(entry)
            if match and int(match[2]) > files[match[1]][1]:
                file, added = files[match[1]]
                name, line, column = file.name, int(match[2]) - added, int(match[3])
                lines = [entry[: match.start()] + entry[match.end() :], f'  File "{name}", line {line}']
                if 0 < line <= len(texts[file]):
                    text = texts[file][line - 1]
                    # Drivers count columns in bytes.
                    before = text.encode(errors="replace")[: max(column - 1, 0)].decode(errors="ignore")
                    indent = len(before.lstrip().expandtabs(4))
                    skipped = max(indent - 100, 0)
                    lines.append("    " + text.strip().expandtabs(4)[skipped : skipped + 160])
                    lines.append("    " + " " * (indent - skipped) + "^")
                report["\n".join(lines)] = None
                named |= "error" in entry
            elif "error:" in entry and "|" not in entry:
                report[entry] = None
        return "\n".join(report) if named else ""
