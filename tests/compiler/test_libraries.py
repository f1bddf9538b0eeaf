"""Any package can register itself as a library, and tables of meanings can be layered."""

import types

import numpy as np
import pytest

import cl_compiler as clc
from cl_compiler._typing.meanings import Meanings
from cl_compiler.extend import is_library, library_kernel, register_library

register_library("some_library", exclude=["some_library.testing"])


def gather(a, places, function):
    a[places[0]] = function(a)


def defined_in(module):
    return library_kernel(boundscheck=False)(types.FunctionType(gather.__code__, {"__name__": module}))


def test_a_registered_package_covers_its_submodules_but_not_those_excluded():
    assert is_library("some_library") and is_library("some_library.deep.inside")
    assert not any(map(is_library, ["some_library.testing.cases", "some_library_two", "__main__", ""]))


def test_only_a_registered_package_loses_its_index_checks():
    def checks(module):
        compiled = defined_in(module).compile(np.zeros(2, np.int32), np.zeros(1, np.int32), lambda a: 1)
        return compiled._variant.lowered.translation.sites

    assert not [site for site in checks("some_library.kernels") if site.exception is IndexError]
    assert [site for site in checks("another_package") if site.exception is IndexError]


def test_a_users_function_keeps_its_checks_in_a_librarys_kernel():
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        defined_in("some_library")(
            np.zeros(2, np.int32), np.zeros(1, np.int32), lambda a: a[5], global_size=1
        )


def test_a_layer_hides_its_base_and_sees_later_changes_to_it():
    base = Meanings()
    top = Meanings(base=base)
    base.overload(clc.clz)(abs)
    assert top.layer_of(clc.clz)[clc.clz] is abs
    top.overload(clc.clz)(round)
    assert top.layer_of(clc.clz)[clc.clz] is round and base.layer_of(clc.clz)[clc.clz] is abs
    with pytest.raises(AssertionError, match="two meanings"):
        Meanings(base, top)
