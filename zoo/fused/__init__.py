"""Fused kernels, faulty and correct, for ops that are declared by a reference function."""
