"""Kernels that test the auditor: `faulty` must be caught, and `correct` never accused.

The faults are seeded, after public bug reports, and their labels are model-labelled. `two_bugs` holds kernels with two
faults each, and `rules` the checks in common use that the auditor is compared with.
"""
