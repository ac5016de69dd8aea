"""Noise in place of the roundings that a legal kernel may make, for each family of primitives."""
