"""The front end for NumPy."""
