"""From an oracle's expectation to a verdict and to error figures."""
