"""The oracle of any reference, as a program of primitives. docs/programs.md gives each rule and its reasoning."""

from oracles.programs import primitives  # noqa: F401  (they fill the table that every step looks itself up in)
