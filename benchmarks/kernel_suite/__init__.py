"""The problems of kernels.py, and one module for each tool that solves them."""
