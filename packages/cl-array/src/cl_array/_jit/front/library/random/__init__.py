"""Random numbers in loops, from the very streams that NumPy's and Python's generators would give."""
