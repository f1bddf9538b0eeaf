"""`--from-bytecode`: rebuild every kernel and helper from its bytecode, as if it had no source."""

import dataclasses
import linecache
import sys

import pytest

from cl_compiler import _source
from cl_compiler._errors import Refusal
from cl_compiler._source import bytecode


def pytest_addoption(parser):
    parser.addoption("--from-bytecode", action="store_true", help=__doc__.partition(": ")[2])


def _rebuild(function):
    code = function.__code__
    # The text serves only to show lines, so the tests of messages check the rebuilt positions too.
    lines = linecache.getlines(code.co_filename)
    try:
        return _source.Definition(bytecode.rebuild(code), code.co_filename, lines)
    except Refusal as refusal:
        text = linecache.getline(code.co_filename, refusal.position.line).rstrip()
        start = len(text) - len(text.lstrip())
        refusal.position = dataclasses.replace(refusal.position, text=text, start=start, end=len(text))
        raise


def pytest_configure(config):
    if config.getoption("--from-bytecode"):
        patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        patch.setattr(_source, "find", _rebuild)
        # pytest's expansion of an assert is not kernel language, and bytecode has no other form of it.
        patch.setattr(
            sys, "meta_path", [f for f in sys.meta_path if type(f).__name__ != "AssertionRewritingHook"]
        )
