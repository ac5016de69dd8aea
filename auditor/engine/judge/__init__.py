"""Running one case and judging what came of it."""
