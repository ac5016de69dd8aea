"""The oracle of any reference, as a program of primitives. docs/programs.md gives each rule and its reasoning."""
