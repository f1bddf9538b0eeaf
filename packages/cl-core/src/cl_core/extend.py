"""What a compiler, an array library or a plug-in builds on. See docs/extending-core.md."""

from ._base.errors import GroupSizeError
from ._base.locks import new_lock
from ._devices.device import quirks
from ._devices.selection import Selector, activate
from ._drivers.capabilities import FEATURES
from ._kernels.launcher import Launcher
from ._kernels.program import prepare_launch
from ._kernels.recording import Recording
from ._memory.claims import (
    HOST,
    Usage,
    claim,
    finish,
    has_user_events,
    host_twin,
    is_claimable,
    is_nearly_idle,
    is_worth_waiting,
    usage_of,
    view_of_twin,
)
from ._memory.host import export_host, host_access, host_work, share
from ._memory.interop import export_raw, view_of
from ._memory.overlap import overlap
from ._memory.staging import Staging, stage
from ._memory.transfer import copy, fill, read, write
from ._memory.view import View
from ._programs.cache import remembered
from ._programs.dispatch import group_limit, parameter_limit
from ._programs.options import CAUTIOUS, NO_VECTORISER
from ._runtime.allocation import Allocation
from ._runtime.pending import UNAFFECTED, Pending, track, untrack
from ._runtime.queue import drain, set_work_bound, work_bound
from ._runtime.reports import LogLayout, Reporter

__all__ = [
    "CAUTIOUS",
    "FEATURES",
    "HOST",
    "NO_VECTORISER",
    "UNAFFECTED",
    "Allocation",
    "GroupSizeError",
    "Launcher",
    "LogLayout",
    "Pending",
    "Recording",
    "Reporter",
    "Selector",
    "Staging",
    "Usage",
    "View",
    "activate",
    "claim",
    "copy",
    "drain",
    "export_host",
    "export_raw",
    "fill",
    "finish",
    "group_limit",
    "has_user_events",
    "host_access",
    "host_twin",
    "host_work",
    "is_claimable",
    "is_nearly_idle",
    "is_worth_waiting",
    "new_lock",
    "overlap",
    "parameter_limit",
    "prepare_launch",
    "quirks",
    "read",
    "remembered",
    "set_work_bound",
    "share",
    "stage",
    "track",
    "untrack",
    "usage_of",
    "view_of",
    "view_of_twin",
    "work_bound",
    "write",
]
