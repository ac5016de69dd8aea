"""What each library does on a GPU by default and by design. docs/contracts.md lists the habits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from oracles.contract import Contract
from oracles.formats import Format

Product = Literal["matrix", "vector", "convolution"]
PROMOTED: dict[str, Any] = {"accumulate_bits": 14, "promote_every": 128}
"""How cuBLAS adds up float8 products on Hopper."""
TRANSFORM_BITS = 20
"""What cuDNN keeps where it convolves by Winograd's method or by an FFT."""


def of_product(contract: Contract, kind: Product, operands: Sequence[Format], out: Format) -> Contract:
    """The contract with what its library does in this product, in place of the library's name."""
    library, fields = contract.library, dict[str, Any]()
    if not library or out.integer:
        return contract
    single = any(fmt.real.name == "float32" for fmt in operands) and out.real.name != "float64"
    if single and (library in ("jax", "triton") or (library, kind) == ("pytorch", "convolution")):
        fields["inputs"] = "tf32"
    if (library, kind) == ("pytorch", "convolution") and out.real.name != "float64":
        fields["transform_bits"] = TRANSFORM_BITS
    if all(fmt.bits == 8 and not fmt.integer for fmt in operands):
        fields |= PROMOTED | ({"promote_every": None} if library == "triton" else {})
    if out.bits == 16 and library != "triton" and not single:
        fields["extra_roundings"] = 1
    if out.bits == 16 and (library, kind) == ("pytorch", "vector"):
        fields["scalars"] = out.name
    if library in ("pytorch", "cublas"):
        fields["zero_alpha"] = "multiply"
    return _with(contract, fields)


def of_softmax(contract: Contract, fmt: Format) -> Contract:
    """JAX holds the differences, the exponentials and their sum in the input's format."""
    narrow = contract.library == "jax" and fmt.bits == 16
    return _with(contract, {"differences": fmt.name, "extra_roundings": 1} if narrow else {})


def _with(contract: Contract, fields: dict[str, Any]) -> Contract:
    """What the contract says itself stands, but that roundings add up."""
    roundings = contract.extra_roundings + fields.get("extra_roundings", 0)
    own: dict[str, Any] = contract.changes() | {"library": None, "extra_roundings": roundings}
    if contract.accumulate_bits:
        own["promote_every"] = contract.promote_every
    return replace(contract, **fields | own)
