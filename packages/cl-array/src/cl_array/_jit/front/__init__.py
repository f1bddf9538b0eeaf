"""The front end: it runs a region's syntax on values that stand for the real ones, and writes the IR.

It imports `ir`. Inside it, `syntax` imports `library`, and both import the modules of this folder.
"""
