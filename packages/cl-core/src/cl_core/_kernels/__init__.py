"""`Program` and `Kernel`: calling OpenCL C with checked arguments. May import `_memory` and below."""
