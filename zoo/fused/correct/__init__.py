"""Kernels that compute their reference's mathematics in another form. A finding on one is a false alarm."""
