"""OpenCL drivers, devices, queues, memory and programs."""

__version__ = "0.1.0"
