"""The project's own exceptions."""


class Error(Exception):
    """The base of every exception that has no better class in Python or NumPy."""

    __module__ = "cl_core"


class NoDeviceError(Error):
    """No OpenCL device is usable, or none matches a selector."""

    __module__ = "cl_core"


class DeviceError(Error):
    """The driver refused or failed a command, or cannot be used from this process."""

    __module__ = "cl_core"


class GroupSizeError(ValueError):
    """A launch has more work-items in a group, or more local memory, than its kernel can have."""

    __module__ = "cl_core.extend"


class BuildError(Error):
    """A program did not build. `log` is the driver's unedited output."""

    __module__ = "cl_core"

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log
