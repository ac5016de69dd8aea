"""Screening a result on the GPU where it lies. The device only ever accepts: whatever it doubts, the host judges."""
