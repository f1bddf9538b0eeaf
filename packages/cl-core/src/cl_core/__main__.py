"""`python -m cl_core`: list the drivers and devices, and test each device."""

from ._diagnosis import main

if __name__ == "__main__":
    raise SystemExit(main())
