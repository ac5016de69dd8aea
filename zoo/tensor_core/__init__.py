"""Kernels that mimic 16-bit tensor-core algorithms on the CPU, and a held-out set of 40 faults in them.

The operands of every matrix product are rounded to 16 bits, and every sum is taken in float32. Each algorithm is a
class of small steps, and each fault overrides the step in which its bug lies. The faults were written without reading
or running the auditor's search.
"""
