"""Kernels with a defect that someone has reported in public, for benchmarks/first_run.py.

No target says what sets its defect off. Limits are those that the op or the library needs.
"""
