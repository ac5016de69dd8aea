"""Choices that rounding could change, such as a tied route or the order of equal values."""
