"""What the author of a back end needs, besides the base classes in `ka` and `ki`. See docs/backends.md."""

from ._common.discovery import hookimpl
from ._common.host import Event, Limits
from ._common.items import current_item, item_finders, running_item
from ._common.nested import check_arguments
from ._common.parameters import Parameter, parameters_of

__all__ = [
    "Event",
    "Limits",
    "Parameter",
    "check_arguments",
    "current_item",
    "hookimpl",
    "item_finders",
    "parameters_of",
    "running_item",
]
