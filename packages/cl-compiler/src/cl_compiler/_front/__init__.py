"""The front end: from a Python function and its arguments to IR."""
