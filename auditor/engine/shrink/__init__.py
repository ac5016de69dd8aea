"""From a failing case to the least one that fails in the same way."""
