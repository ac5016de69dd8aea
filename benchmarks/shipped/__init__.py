"""Kernels that other people ship, for benchmarks/first_run.py.

No target has a contract. Limits are those that a library states, or sizes for each of which it compiles afresh.
"""
