"""Our own forms of the functions that are slow in PoCL's library. docs/vectors.md lists them."""
