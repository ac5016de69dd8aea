"""A further set of kernels with one fault each, written without sight of the search so that they can score it."""
