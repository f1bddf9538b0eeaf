"""Linear algebra: LAPACK where the device is the host, else elimination in the kernel language."""
