"""Fills. Importing a module registers its fills; the first one registered is the one that shrinking prefers."""

from strategies.fills import tight, clients, logits, general  # noqa: F401, I001
from strategies.fills.grid import FILLS, WEIGHTS, Grid

__all__ = ["FILLS", "WEIGHTS", "Grid"]
