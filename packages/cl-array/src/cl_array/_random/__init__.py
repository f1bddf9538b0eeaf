"""The generators behind `cl_array.random`. They may import `_functions` and the layers below it."""
