"""Judging a large result on the GPU where it lies, with the caller's own array library."""
