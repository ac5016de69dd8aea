"""Arithmetic beyond float64, and the error rules of single steps."""
