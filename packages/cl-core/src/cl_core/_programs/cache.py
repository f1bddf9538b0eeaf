"""The disk cache of built programs. Any fault in it costs a rebuild and nothing else."""

import contextlib
import functools
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .._devices.device import Device, quirks
from .._drivers.settings import build_variables

_DEFAULT_MEBIBYTES = 512
_DIGEST_BYTES = 32
# Only files named like this are deleted, since the folder may hold the user's own too.
_ENTRY = re.compile(r"[0-9a-f]{64}\.clbin(\.\w+\.part)?")
# These do not change the code, and often differ between processes that share a cache.
_HARMLESS = ("POCL_CACHE_DIR", "POCL_AFFINITY", "POCL_DEBUG", "POCL_TRACING")
_written_since_trim: dict[Path, int] = {}


def folder() -> Path:
    """Where the cache is."""
    import platformdirs

    return Path(os.environ.get("CL_CORE_CACHE_DIR") or platformdirs.user_cache_dir("cl-core", False))


def limit() -> int:
    """The most bytes that it may hold; 0 turns it off."""
    text = os.environ.get("CL_CORE_CACHE_SIZE") or str(_DEFAULT_MEBIBYTES)
    if not re.fullmatch(r"\d+(\.\d+)?", text.strip()):
        raise ValueError(f"CL_CORE_CACHE_SIZE must be a number of MiB, not {text!r}")
    return int(float(text) * 2**20)


def key(*parts: str | bytes) -> str:
    """The name of the entry for some inputs."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogateescape") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8) + data)
    return digest.hexdigest()


@functools.cache
def _installation(device: Device) -> str:
    """The driver, its configuration file and the processor, whose name may hide its instruction set."""
    facts: list[object] = [device.name, device.platform.version, device.raw.version, device.driver_version]
    if device.type == "cpu":
        facts.append(np.show_config("dicts").get("SIMD Extensions"))
    if name := quirks(device).configuration_file:
        for library in device._state.libraries:
            with contextlib.suppress(OSError):
                facts.append(Path(library).with_name(name).read_bytes())
    return repr(facts)


def fingerprint(device: Device) -> str:
    """All that decides the built code apart from the program and its options, as text for a cache key."""
    # A program's options say if it has fewer switches.
    variables = build_variables(quirks(device), "cautious")
    settings = sorted(item for item in variables.items() if item[0] not in _HARMLESS)
    return repr(
        [_installation(device._state.hardware), sorted(device.features), sorted(device.extensions), settings]
    )


def _checksum(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()


def load(name: str) -> bytes | None:
    """An entry, if it is there and whole. Drivers crash on a damaged binary, so they never see one."""
    if not limit():
        return None
    path = folder() / f"{name}.clbin"
    try:
        content = path.read_bytes()
    except OSError:
        return None
    data = content[_DIGEST_BYTES:]
    if content[:_DIGEST_BYTES] != _checksum(name, data):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data


def store(name: str, data: bytes) -> None:
    """Add an entry. Other processes see all of it or none."""
    most, place = limit(), folder()
    if len(data) + _DIGEST_BYTES > most:
        return
    with contextlib.suppress(OSError):
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, partial = tempfile.mkstemp(".part", f"{name}.clbin.", place)
        try:
            with open(handle, "wb") as file:
                file.write(_checksum(name, data) + data)
            os.replace(partial, place / f"{name}.clbin")
        finally:
            Path(partial).unlink(missing_ok=True)
        # Listing the folder is slow, so trim only each time a tenth of the limit has been written.
        written = _written_since_trim.get(place, most) + len(data) + _DIGEST_BYTES
        if written > most // 10:
            _trim(place, most - most // 10)
            written = 0
        _written_since_trim[place] = written


def remembered(device: Device, question: str, find: Callable[[], bytes]) -> bytes:
    """The answer to a question about a device, such as which kernel is fastest: cached, or else `find()`."""
    name = key("answer", question, fingerprint(device))
    if (answer := load(name)) is None:
        store(name, answer := find())
    return answer


def _trim(place: Path, keep: int) -> None:
    """Delete the entries that were used longest ago, and what killed processes left half written."""
    entries = []
    for entry in os.scandir(place):
        if _ENTRY.fullmatch(entry.name):
            with contextlib.suppress(OSError):
                status = entry.stat()
                if not entry.name.endswith(".part"):
                    entries.append((status.st_mtime, status.st_size, entry.path))
                elif status.st_mtime < time.time() - 3600:
                    os.unlink(entry.path)
    for _, size, path in sorted(entries, reverse=True):
        keep -= size
        if keep < 0:
            with contextlib.suppress(OSError):
                os.unlink(path)
