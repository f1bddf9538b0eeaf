"""A differential fuzzer of `jit`: random NumPy functions, run plain and compiled. See docs/fuzzing.md."""
