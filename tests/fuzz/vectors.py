"""Have the vectoriser take every kernel and loop that it can, whether or not that pays."""

from cl_compiler._passes import tuning
from cl_compiler._passes.vectorise import costs
from fuzz import launches


def force_vectors(patch, bits):
    """Act as if a CPU's registers had so many bits. `patch` is `setattr`, or that of a `monkeypatch`."""
    usual = tuning.vector_bits
    patch(tuning, "vector_bits", lambda device: usual(device) and bits)
    patch(tuning, "vectorises_rows", lambda device: True)
    patch(launches, "WIDE", True)
    patch(costs, "is_large", lambda *arguments: True)
    patch(costs, "pays", lambda *arguments: True)
