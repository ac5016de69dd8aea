"""Checking a program that came from a file."""

from collections.abc import Collection, Mapping

from oracles.arrays import Array
from oracles.contract import Contract
from oracles.programs.evaluate import evaluate
from oracles.programs.oracle import too_large
from oracles.programs.program import Program


def program_flaw(program: Program, inputs: Mapping[str, Array], outputs: Collection[str]) -> str | None:
    """What is wrong with it, if anything. NumPy checks every view against its array, so running it is safe."""
    if set(program.outputs) != set(outputs):
        return "its program has other outputs than its signature"
    try:
        if reason := too_large(program):
            return reason
        results = evaluate(program, inputs, Contract())
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        return f"its program does not run ({type(error).__name__}: {error})"
    alike = all(each.low.shape == program.output(name).shape for name, found in results.items() for each in found)
    return None if alike else "its program gives other shapes than it says"
