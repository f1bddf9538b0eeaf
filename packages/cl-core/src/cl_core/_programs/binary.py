"""The format of `Program.binary`: a driver's binary, with the signatures that drivers leave out of theirs."""

import dataclasses
import hashlib
import json
from typing import Any

from .._base.errors import BuildError
from .._devices.device import Device
from .signature import Parameter

MAGIC = b"cl_core program\n"
_VERSION = 1
_DIGEST_BYTES = 32


def encode_signature(parameters: list[Parameter] | None) -> Any:
    """A signature as JSON data."""
    return None if parameters is None else [dataclasses.asdict(parameter) for parameter in parameters]


def decode_signature(data: Any) -> list[Parameter] | None:
    """The inverse of `encode_signature`."""
    return None if data is None else [Parameter(**fields) for fields in data]


def _built_for(device: Device) -> str:
    return f"{device._state.hardware.raw.name.strip()} ({device.platform.name})"


def pack(binary: bytes, signatures: dict[str, list[Parameter] | None], device: Device) -> bytes:
    """The magic line, the SHA-256 of the rest, one line of JSON, and the driver's binary."""
    header = {
        "version": _VERSION,
        "device": _built_for(device),
        "kernels": {name: encode_signature(parameters) for name, parameters in signatures.items()},
    }
    rest = json.dumps(header).encode() + b"\n" + binary
    return MAGIC + hashlib.sha256(rest).digest() + rest


def unpack(data: bytes, device: Device) -> tuple[bytes, dict[str, list[Parameter] | None]]:
    """The driver's binary and the signatures. A driver's own binary passes through, with none."""
    if not data.startswith(MAGIC):
        return data, {}
    digest, rest = data[len(MAGIC) :][:_DIGEST_BYTES], data[len(MAGIC) + _DIGEST_BYTES :]
    if hashlib.sha256(rest).digest() != digest:
        raise BuildError("the program binary is damaged or cut short")
    line, _, binary = rest.partition(b"\n")
    header = json.loads(line)
    if header["version"] > _VERSION:
        raise BuildError(f"the program binary has format {header['version']}, which needs a newer cl-core")
    if header["device"] != _built_for(device):
        raise BuildError(f"the program binary is for {header['device']}, not {device}; build it from source")
    return binary, {name: decode_signature(fields) for name, fields in header["kernels"].items()}
