"""Kernels with one fault each, which the docstring states."""
