"""The array libraries in which the measured verdict computes."""
