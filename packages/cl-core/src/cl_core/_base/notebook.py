"""The tables that notebooks show for devices and profiles."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .._devices.device import Device


def table(rows: Sequence[Sequence[object]]) -> str:
    """HTML for some rows, of which the first is the heading."""

    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows[1:])
    return f"<table><thead>{line('th', rows[0])}</thead><tbody>{body}</tbody></table>"


def device_table(devices: Iterable[Device]) -> str:
    """HTML with a row for each device."""
    heading = "device", "platform", "type", "compute units", "memory", "local memory", "group", "features"
    rows = [
        (
            device.name,
            device.platform.name,
            device.type,
            device.compute_units,
            f"{device.global_memory_size / 2**30:.1f} GiB",
            f"{device.local_memory_size >> 10} KiB",
            device.max_work_group_size,
            ", ".join(sorted(device.features)),
        )
        for device in devices
    ]
    return table([heading, *rows])


class DeviceList(list["Device"]):
    """A list that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        return device_table(self)
