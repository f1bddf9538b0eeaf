"""Building and caching programs, and launching their kernels unchecked. May import `_runtime` and below."""
