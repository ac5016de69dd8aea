"""The typical verdict: what rounding really does to a program on these inputs. It is measured, and not proved."""
