"""Fourier transforms: NumPy's where the device is the host, else Stockham passes in the kernel language."""
