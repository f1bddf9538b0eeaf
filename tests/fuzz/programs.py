"""The program of each seed."""

from fuzz.divergent import Divergent
from fuzz.general import General
from fuzz.python_ints import PythonInts
from fuzz.serial import Serial

WRITERS = (Serial, PythonInts, Divergent, General, General)
"""The kinds of program, which seeds take by turns."""


def generate(seed, fp64):
    """The program of a seed, for a device with or without fp64."""
    return WRITERS[seed % len(WRITERS)](seed, fp64).program()
