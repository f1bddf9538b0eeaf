"""HTML tables, as notebooks show them for devices and profiles."""

from __future__ import annotations

import html
from collections.abc import Sequence


def table(rows: Sequence[Sequence[object]]) -> str:
    """HTML for some rows, of which the first is the heading."""

    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows[1:])
    return f"<table><thead>{line('th', rows[0])}</thead><tbody>{body}</tbody></table>"
