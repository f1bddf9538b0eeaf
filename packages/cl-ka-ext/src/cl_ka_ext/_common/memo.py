"""What launches remember about a function. It is kept on the function, and so lives exactly as long."""

from collections.abc import Hashable
from typing import Any


class _Memo(dict[Hashable, Any]):
    owner: object = None

    def __reduce__(self) -> Any:
        """A function that is pickled by value starts anew."""
        return dict, ()


def memo_of(function: Any) -> dict[Hashable, Any]:
    """A dictionary that belongs to a plain function."""
    memo: _Memo | None = function.__dict__.get("_cl_ka_ext")
    # `functools.wraps` copies attributes to other functions.
    if type(memo) is not _Memo or memo.owner is not function:
        memo = function._cl_ka_ext = _Memo()
        memo.owner = function
    return memo
