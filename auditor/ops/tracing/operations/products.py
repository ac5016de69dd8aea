"""Matrix products, and what reduces to them or to windows: einsum, convolution and pooling."""

import math
import string
from collections import Counter
from collections.abc import Sequence

import numpy as np

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.operations import moves, reductions
from auditor.ops.tracing.operations.elementwise import fused, where
from oracles.formats import Format
from oracles.programs.needs import strides_of

Padding = Sequence[Sequence[int]]


def matmul(a: Value, b: Value, fmt: Format | None = None) -> Value:
    """Multiply matrices as NumPy does. The result has the operands' format, unless another is given."""
    left, right = a.reshape([1, *a.shape]) if a.ndim == 1 else a, b.reshape([*b.shape, 1]) if b.ndim == 1 else b
    if not (a.ndim and b.ndim) or left.shape[-1] != right.shape[-2]:
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    if right.ndim == 2:  # the gradient of the right operand is then one sum, over every row
        left = left.reshape([math.prod(left.shape[:-1]), left.shape[-1]])
    shape = (*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    result = a.builder.emit("matmul", [left, right], shape, fmt or a.fmt)
    return result.reshape([*batch, *a.shape[-2:-1], *b.shape[-1:] * (b.ndim > 1)])


def transposed(x: Value) -> Value:
    return moves.move_axis(x, -1, -2)


def einsum(equation: str, *operands: Value) -> Value:
    """Evaluate an einsum by contracting its operands from the left, two at a time."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    spare = "".join(sorted(set(string.ascii_letters) - set(equation)))
    hidden = [x.ndim - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands, strict=True)]
    leading = spare[: max(hidden)]
    once = "".join(sorted(letter for letter, count in Counter(left).items() if count == 1 and letter.isalpha()))
    wanted = (right if arrow else "..." + once).replace("...", leading)
    terms = [term.replace("...", leading[len(leading) - count :]) for term, count in zip(terms, hidden, strict=True)]
    result, letters = _diagonal(operands[0], terms[0])
    for at in range(1, len(operands)):
        needed = wanted + "".join(terms[at + 1 :])
        result, letters = contract(result, letters, *_diagonal(operands[at], terms[at]), needed)
    result, letters = _summed(result, letters, wanted)
    return moves.transpose(result, [letters.index(letter) for letter in wanted])


def _diagonal(x: Value, letters: str) -> tuple[Value, str]:
    sizes, strides = dict(zip(letters, x.shape, strict=True)), Counter[str]()
    if x.shape != tuple(map(sizes.get, letters)):
        raise ValueError(f"the axes {letters} do not suit the shape {x.shape}")
    for letter, stride in zip(letters, strides_of(x.shape), strict=True):
        strides[letter] += stride
    return moves.view(x, list(sizes.values()), list(strides.values())), "".join(sizes)


def _summed(x: Value, letters: str, needed: str) -> tuple[Value, str]:
    gone = [at for at, letter in enumerate(letters) if letter not in needed]
    return reductions.total(x, gone) if gone else x, "".join(letter for letter in letters if letter in needed)


def contract(a: Value, left: str, b: Value, right: str, needed: str, fmt: Format | None = None) -> tuple[Value, str]:
    """Sum the products over the letters that are not needed. The result has the shared letters, then a's, then b's."""
    (a, left), (b, right) = _summed(a, left, needed + right), _summed(b, right, needed + left)
    sizes = dict(zip(left, a.shape, strict=True))
    sizes |= {x: np.broadcast_shapes([size], [sizes.get(x, 1)])[0] for x, size in zip(right, b.shape, strict=True)}
    batch, inner = ([x for x in left if x in right and (x in needed) == kept] for kept in (True, False))
    rows, columns = [x for x in left if x not in right], [x for x in right if x not in left]

    def grouped(x: Value, letters: str, *groups: list[str]) -> Value:
        whole = moves.broadcast(x, [sizes[letter] for letter in letters])
        ordered = moves.transpose(whole, [letters.index(letter) for group in groups for letter in group])
        return ordered.reshape([math.prod(sizes[letter] for letter in group) for group in groups])

    result = matmul(grouped(a, left, batch, rows, inner), grouped(b, right, batch, inner, columns), fmt)
    return result.reshape([sizes[x] for x in batch + rows + columns]), "".join(batch + rows + columns)


@fused
def convolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    steps: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    groups: int = 1,
) -> Value:
    """Correlate x of shape (batch, channels, *space) with a weight of shape (outputs, channels / groups, *window).

    The padding is that of `moves.pad`, so it can also spread x out, as a transposed convolution does.
    """
    (batch, channels), (outputs, inner, *window) = x.shape[:2], weight.shape
    if channels != inner * groups or outputs % groups or x.ndim != weight.ndim:
        raise ValueError(f"a weight of shape {weight.shape} in {groups} groups does not suit an input of {x.shape}")
    patches, rank = moves.windows(moves.pad(x, padding), window, steps, dilations), len(window)
    space, terms = patches.shape[2 : 2 + rank], inner * math.prod(window)
    patches = moves.transpose(patches, [1, *range(2 + rank, 2 + 2 * rank), 0, *range(2, 2 + rank)])
    result = matmul(
        weight.reshape([groups, outputs // groups, terms]), patches.reshape([groups, terms, batch * math.prod(space)])
    )
    result = moves.move_axis(result.reshape([outputs, batch, *space]), 0, 1)
    return result if bias is None else result + bias.reshape([outputs, *[1] * rank])


def pooling_windows(
    x: Value, window: Sequence[int], steps: Sequence[int], padding: Padding, dilations: Sequence[int], fill: float
) -> Value:
    """The windows over the last axes, each laid along one new last axis, ready to be reduced."""
    patches = moves.windows(moves.pad(x, padding, fill), window, steps, dilations)
    return patches.reshape([*patches.shape[: x.ndim], math.prod(window)])


def running_logsumexp(x: Value, axis: int) -> Value:
    """The logsumexp of each prefix along an axis, taken over the whole line with the rest masked."""
    lines = moves.move_axis(x, axis, -1) if x.ndim else x.reshape([1])
    shape = (*lines.shape, lines.shape[-1])
    earlier = moves.places(x.builder, shape, -1) <= moves.places(x.builder, shape, -2)
    square = where(earlier, lines.reshape([*shape[:-2], 1, shape[-1]]), -math.inf)
    return moves.move_axis(reductions.logsumexp(square, -1), -1, axis).reshape(x.shape)
