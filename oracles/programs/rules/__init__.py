"""The primitives, by family. Importing a module registers its own."""

from oracles.programs.rules import arithmetic, casts, functions, indexing, integers, moves, products, selection, sums

__all__ = ["arithmetic", "casts", "functions", "indexing", "integers", "moves", "products", "selection", "sums"]
