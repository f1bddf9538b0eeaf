"""Automatic fusion: element-wise operations build a graph, which becomes one kernel when it is needed."""

from cl_array._fusion.source import Source, element, elements, fused, generate

__all__ = ["Source", "element", "elements", "fused", "generate"]
