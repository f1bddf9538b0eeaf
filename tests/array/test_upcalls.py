"""The names that `upcalls` declares for type checkers are the ones that it has at run time."""

import ast
import inspect

from cl_array._array import upcalls


def test_every_declared_module_is_linked_and_no_other():
    (block,) = [node for node in ast.parse(inspect.getsource(upcalls)).body if isinstance(node, ast.If)]
    declared = {each.name: f"{line.module}.{each.name}" for line in block.body for each in line.names}
    linked = {name: module.__name__ for name, module in inspect.getmembers(upcalls, inspect.ismodule)}
    assert linked == {**declared, "namespace": "cl_array"}
