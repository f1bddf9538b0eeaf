"""Pass every SPIR-V module that a test makes the compiler emit through spirv-val."""

import array
import shutil
import subprocess

import pytest

from cl_compiler._back.spirv.module import Module
from cl_compiler._back.spirv.spec import Capability, Opcode

_validated = set()


def _environment(binary):
    """OpenCL's rules, except for the extensions that spirv-val does not know to be OpenCL's."""
    words = array.array("I", binary)
    capabilities, position = set(), 5
    while words[position] & 0xFFFF == Opcode.CAPABILITY:
        capabilities.add(words[position + 1])
        position += 2
    if capabilities & {
        Capability.FP_FAST_MATH_MODE_INTEL,
        Capability.INT64_ATOMICS,
        Capability.GROUP_NON_UNIFORM_SHUFFLE,
    }:
        return f"spv1.{words[1] >> 8 & 0xFF}"
    if Capability.SUBGROUP_DISPATCH in capabilities:
        return "opencl2.2"
    return "opencl2.0" if Capability.GROUPS in capabilities else "opencl1.2"


def complaint(binary):
    """What spirv-val has against a module: nothing if it is valid."""
    command = ["spirv-val", "--target-env", _environment(binary), "-"]
    verdict = subprocess.run(command, input=binary, capture_output=True, check=False)
    return (verdict.stderr.decode() or "spirv-val failed") if verdict.returncode else ""


@pytest.fixture(autouse=True)
def validate_spirv(request):
    emitted = {}
    encode = Module.encode

    def recording(module, entry, name, *modes):
        binary = encode(module, entry, name, *modes)
        emitted[binary] = name
        return binary

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Module, "encode", recording)
        yield
    if emitted and not shutil.which("spirv-val"):
        if request.config.getoption("--require-all"):
            pytest.fail("spirv-val is not installed")
        return
    for binary, name in emitted.items():
        if hash(binary) not in _validated:
            if problem := complaint(binary):
                pytest.fail(f"spirv-val rejects {name}:\n{problem}")
            _validated.add(hash(binary))
