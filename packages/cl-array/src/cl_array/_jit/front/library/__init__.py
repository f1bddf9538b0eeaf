"""The meanings of built-in, `math` and NumPy functions. `table` finds the one for a callable."""
