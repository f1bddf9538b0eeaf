"""Fourier transforms, by NumPy or by Stockham passes. They may import `indexing` and below."""
