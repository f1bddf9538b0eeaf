"""What a compiler, an array library or a plug-in builds on. See docs/extending-core.md."""

from ._allocation import Allocation
from ._capabilities import FEATURES
from ._device import quirks
from ._host import export_host, host_access, host_work, share
from ._interop import export_raw, view_of
from ._launcher import Launcher, group_limit
from ._options import NO_VECTORISER
from ._overlap import overlap
from ._pending import Pending, track, untrack
from ._program import prepare_launch
from ._reports import LogLayout, Reporter
from ._selection import Selector, activate
from ._staging import Staging, stage
from ._transfer import copy, fill, read, write
from ._view import View

__all__ = [
    "FEATURES",
    "NO_VECTORISER",
    "Allocation",
    "Launcher",
    "LogLayout",
    "Pending",
    "Reporter",
    "Selector",
    "Staging",
    "View",
    "activate",
    "copy",
    "export_host",
    "export_raw",
    "fill",
    "group_limit",
    "host_access",
    "host_work",
    "overlap",
    "prepare_launch",
    "quirks",
    "read",
    "share",
    "stage",
    "track",
    "untrack",
    "view_of",
    "write",
]
