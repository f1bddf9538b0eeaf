"""The program that the build helper runs: it has a driver compile, and sends back the binary.

It is a script, which imports nothing but the standard library, so that it starts in milliseconds. Requests
arrive on stdin and replies leave on stdout, each a `marshal` of a dict after its length.
"""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import marshal
import os
import sys
import time
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

TYPE_CHECKING = False  # Importing `typing` would take a third of the time to start.
if TYPE_CHECKING:
    from typing import IO, Any

_PLATFORM_VERSION, _PLATFORM_NAME, _DEVICE_NAME, _ALL_DEVICES = 0x0901, 0x0902, 0x102B, 0xFFFFFFFF
_BINARY_SIZES, _BINARIES, _NUM_KERNELS, _KERNEL_NAMES, _BUILD_LOG = 0x1165, 0x1166, 0x1167, 0x1168, 0x1183
_NUM_ARGS, _ADDRESS_QUALIFIER, _TYPE_NAME, _TYPE_QUALIFIER, _NAME = 0x1191, 0x1196, 0x1198, 0x1199, 0x119A


def send(stream: IO[bytes], message: dict[str, Any]) -> None:
    """Write a message to an unbuffered stream."""
    data = marshal.dumps(message)
    rest = memoryview(len(data).to_bytes(8) + data)
    while rest:
        rest = rest[stream.write(rest) :]


def _read(stream: IO[bytes], count: int) -> bytes:
    data = bytearray()
    while len(data) < count:
        if not (part := stream.read(count - len(data))):
            raise EOFError
        data += part
    return bytes(data)


def receive(stream: IO[bytes]) -> dict[str, Any]:
    """Read a message, or raise EOFError if the other process has gone."""
    return dict(marshal.loads(_read(stream, int.from_bytes(_read(stream, 8)))))


class _Refused(Exception):
    """Holds the error code of an OpenCL call."""


def _check(code: int) -> None:
    if code:
        raise _Refused(code)


def _info(function: Any, *arguments: object) -> bytes:
    size = c_size_t()
    _check(function(*arguments, c_size_t(0), None, byref(size)))
    value = ctypes.create_string_buffer(size.value)
    _check(function(*arguments, size, value, None))
    return value.raw


def _text(function: Any, *arguments: object) -> str:
    return _info(function, *arguments).decode(errors="replace").strip("\0 \n")


def _number(function: Any, *arguments: object) -> int:
    return int.from_bytes(_info(function, *arguments), sys.byteorder)


def _listed(function: Any, *arguments: object) -> list[c_void_p]:
    count = c_uint()
    _check(function(*arguments, 0, None, byref(count)))
    handles = (c_void_p * count.value)()
    _check(function(*arguments, count, handles, None))
    return list(map(c_void_p, handles))


def _create(function: Any, *arguments: object) -> c_void_p:
    function.restype, code = c_void_p, c_int()
    handle = function(*arguments, byref(code))
    _check(code.value)
    return c_void_p(handle)


class _Compiler:
    """A context on the parent's device."""

    def __init__(self, loader: str, platform: list[str], device: str) -> None:
        self.api = api = ctypes.CDLL(loader)
        chosen = next(
            each
            for each in _listed(api.clGetPlatformIDs)
            if platform
            == [_text(api.clGetPlatformInfo, each, n) for n in (_PLATFORM_NAME, _PLATFORM_VERSION)]
        )
        devices = _listed(api.clGetDeviceIDs, chosen, c_uint64(_ALL_DEVICES))
        self.device = next(
            each for each in devices if _text(api.clGetDeviceInfo, each, _DEVICE_NAME) == device
        )
        self.context = _create(api.clCreateContext, None, 1, byref(self.device), None, None)

    def _program(self, kind: str, code: bytes) -> c_void_p:
        api, data, size = self.api, c_char_p(code), c_size_t(len(code))
        if kind == "source":
            return _create(api.clCreateProgramWithSource, self.context, 1, byref(data), byref(size))
        if kind == "il":
            return _create(api.clCreateProgramWithIL, self.context, data, size)
        device = byref(self.device)
        return _create(api.clCreateProgramWithBinary, self.context, 1, device, byref(size), byref(data), None)

    def build(self, kind: str, code: bytes, options: bytes) -> dict[str, Any]:
        """The reply: a `log`, and either an `error` code or the `binary` and its `kernels`."""
        api, program, log = self.api, None, ""
        try:
            program = self._program(kind, code)
            status = api.clBuildProgram(program, 1, byref(self.device), options, None, None)
            with contextlib.suppress(_Refused):
                log = _text(api.clGetProgramBuildInfo, program, self.device, _BUILD_LOG)
            _check(status)
            binary = ctypes.create_string_buffer(_number(api.clGetProgramInfo, program, _BINARY_SIZES))
            pointer = c_void_p(ctypes.addressof(binary))
            _check(
                api.clGetProgramInfo(
                    program, _BINARIES, c_size_t(ctypes.sizeof(pointer)), byref(pointer), None
                )
            )
            return {
                "log": log,
                "binary": binary.raw,
                "kernels": self._kernels(program) if kind == "source" else {},
            }
        except _Refused as refusal:
            return {"log": log, "error": refusal.args[0]}
        finally:
            if program:
                api.clReleaseProgram(program)

    def _parameter(self, kernel: c_void_p, index: int) -> tuple[str, str, int, int]:
        ask = self.api.clGetKernelArgInfo, kernel, index
        name, type_name = _text(*ask, _NAME), _text(*ask, _TYPE_NAME)
        return name, type_name, _number(*ask, _ADDRESS_QUALIFIER), _number(*ask, _TYPE_QUALIFIER)

    def _kernels(self, program: c_void_p) -> dict[str, list[tuple[str, str, int, int]]]:
        """What the driver says of each parameter of each kernel, which its binary may leave out."""
        api, kernels = self.api, {}
        with contextlib.suppress(_Refused):
            count = _number(api.clGetProgramInfo, program, _NUM_KERNELS)
            for name in _text(api.clGetProgramInfo, program, _KERNEL_NAMES).split(";") if count else ():
                kernel = _create(api.clCreateKernel, program, name.encode())
                try:
                    indices = range(_number(api.clGetKernelInfo, kernel, _NUM_ARGS))
                    kernels[name] = [self._parameter(kernel, index) for index in indices]
                finally:
                    api.clReleaseKernel(kernel)
        return kernels


def _end_with(parent: int) -> None:
    """Exit when the parent does. The pipe cannot tell: a build does not read it, and a fork keeps it open."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    compiler = _Compiler(**receive(requests))
    send(replies, {})
    while True:
        os.chdir(os.path.dirname(__file__))  # Between builds, keep none of the user's folders in use.
        request = receive(requests)
        variables = request.pop("variables")
        os.environ.update(variables)
        with contextlib.suppress(OSError):
            os.chdir(request.pop("folder"))
        reply = compiler.build(**request)
        for name in variables:
            del os.environ[name]
        send(replies, reply)


def _main() -> None:
    _thread.start_new_thread(_end_with, (os.getppid(),))
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A crash is expected, and handled.
    with open(0, "rb", 0) as requests, open(os.dup(1), "wb", 0) as replies:
        os.dup2(2, 1)  # What a driver prints must not mix with the replies.
        with contextlib.suppress(EOFError, BrokenPipeError):
            _serve(requests, replies)
    os._exit(0)


if __name__ == "__main__":
    _main()
