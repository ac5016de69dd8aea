"""The measured verdict: what rounding really does to a program on these inputs. docs/measured.md has the method."""
