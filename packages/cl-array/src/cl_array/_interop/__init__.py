"""What connects the package to NumPy, DLPack, pyopencl and the compiler.

It may import every other private layer.
"""
