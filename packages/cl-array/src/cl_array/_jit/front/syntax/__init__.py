"""The meaning of Python's syntax: names, expressions, calls, branches and loops."""
