"""The entry point of the built-in back ends. Each hook loads its own interface alone."""

from typing import Any

from ..extend import hookimpl


@hookimpl
def ka_backends() -> dict[str, Any]:
    from . import for_ka

    return {"opencl": for_ka.OpenCLBackend, "cpu": for_ka.CPUBackend, "simulator": for_ka.SimulatorBackend}


@hookimpl
def ki_backends() -> dict[str, Any]:
    from . import for_ki

    return {"opencl": for_ki.OpenCLBackend, "cpu": for_ki.CPUBackend, "simulator": for_ki.SimulatorBackend}
