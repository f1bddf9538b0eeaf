"""A differential fuzzer: random kernels must do on a device what they do in CPython."""
