"""QR, eigenvalues and singular values of one small matrix, in the kernel language.

Each algorithm is written for a `Team`, so one text serves a work-item's registers and a group's local memory.
"""
