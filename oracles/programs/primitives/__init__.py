"""The primitives, by family. Importing a module registers its own."""

from oracles.programs.primitives import (  # noqa: F401
    arithmetic,
    casts,
    estimates,
    functions,
    indexing,
    integers,
    moves,
    products,
    selection,
    sums,
    ties,
)
