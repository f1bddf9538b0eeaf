"""As a script, run the calls of cl-array's self-test that are named, or all."""

import sys

from cl_array._self_test import TOUR, check

if __name__ == "__main__":
    for name in sys.argv[1:] or TOUR:
        check(name)
