"""A legal kernel that errs as much as it may, simulated in long double."""

import numpy as np

from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.programs.primitives.functions import FUNCTIONS

WIDE = np.longdouble
PUSHES = ("up", "down", "random", "nearest")


def snap(x, fmt, direction=np.rint):
    """x in the format, with Inf past its range."""
    x = np.asarray(x, WIDE)
    spacing = np.ldexp(WIDE(1), np.maximum(np.frexp(x)[1] - 1, fmt.emin) - fmt.precision + 1)
    held = direction(x / spacing) * spacing
    return np.where(np.abs(held) > fmt.largest, held * np.inf, held)


class Kernel:
    """Arithmetic in one accumulator, whose every inexact result is pushed by a whole rounding error."""

    def __init__(self, fmt, push, seed=0, contract=Contract(), chops=False):  # noqa: B008
        self.fmt, self.push, self.contract, self.rng = fmt, push, contract, np.random.default_rng(seed)
        self.directed = contract.rounding == "any"
        self.chops = chops or self.directed

    def way(self, x):
        return {"up": 1, "down": -1, "nearest": 0}.get(self.push) if self.push != "random" else self._signs(x)

    def _signs(self, x):
        return self.rng.integers(2, size=np.shape(x)) * 2 - 1

    def off(self, x, roundings):
        """x, off by this many rounding errors. It keeps its sign."""
        error = roundings * WIDE(self.fmt.unit) * np.maximum(np.abs(x), self.fmt.least_normal)
        moved = np.where(np.isfinite(x) & (x != 0), x + self.way(x) * error, x)
        moved = np.where(moved * np.sign(x) < 0, 0, moved)
        return self.flush(np.where(np.abs(moved) > self.fmt.largest, moved * np.inf, moved), self.fmt)

    def flush(self, x, fmt):
        return np.where(np.abs(x) < fmt.least_normal, 0, x) if self.contract.flushes else x

    def round(self, x, chops=False):
        nearest = snap(x, self.fmt)
        if self.push != "nearest":
            chops = chops or self.directed
            pushed = (nearest != x) & (chops | (np.abs(x) >= self.fmt.least_normal))
            nearest = np.where(pushed, self.off(x, 2 if chops else 1), nearest)
        if self.directed and self.push == "down":
            nearest = np.where(np.isfinite(x), np.clip(nearest, -self.fmt.largest, self.fmt.largest), nearest)
        return self.flush(nearest, self.fmt)

    def store(self, x, fmt):
        """A rounding that the reference has, which a kernel need not make."""
        if self.push == "random" and self.rng.random() < 0.5:
            return x
        direction = {"up": np.ceil, "down": np.floor}.get(self.push, np.rint) if self.directed else np.rint
        held = self.flush(snap(x, fmt, direction), fmt)
        return np.clip(held, -fmt.largest, fmt.largest) if self.contract.saturate and fmt.bits < 32 else held

    def add(self, a, b, chops=False):
        return np.where((a == 0) | (b == 0), a + b, self.round(a + b, chops))

    def multiply(self, a, b):
        return self.round(a * b)

    def divide(self, a, b):
        inverse = 1 / np.asarray(b, WIDE)
        whole = (np.abs(np.frexp(inverse)[0]) == 0.5) & (np.abs(inverse) >= self.fmt.least_normal)
        inverse = np.where(whole & (np.abs(inverse) <= self.fmt.largest), inverse, self.off(inverse, 4))
        return np.where(np.isinf(inverse), self.round(a / b), self.round(a * inverse))

    def function(self, name, x):
        function = FUNCTIONS[name]
        moved = np.clip(x * (1 + WIDE(self.fmt.unit) * 3 * self.way(x)), *function.domain)
        moved = np.where((x < function.domain[0]) | (x > function.domain[1]), x, moved)
        coarse = isinstance(function.fast, str) and self.fmt.precision < 53
        return self.off(
            np.asarray(function(moved.astype(float) if coarse else moved), WIDE), 2 * self.contract.exp_ulps
        )

    def total(self, x):
        """Along the last axis: from the largest term down, in pairs, or in a random order."""
        if self.push in ("up", "down"):
            x = np.take_along_axis(x, np.argsort(-np.abs(x), axis=-1), -1)
        parts = list(np.moveaxis(x, -1, 0)) or [np.zeros(x.shape[:-1], WIDE)]
        if self.push == "random":
            parts = [parts[at] for at in self.rng.permutation(len(parts))]
        while len(parts) > 1:
            both = self.add(parts[0], parts[1], self.chops)
            parts = [*parts[2:], both] if self.push == "nearest" else [both, *parts[2:]]
        return parts[0]

    def matmul(self, a, b):
        return self.total(self.multiply(a[..., :, None, :], np.swapaxes(b, -1, -2)[..., None, :, :]))

    def running(self, operation, x):
        result = x.copy()
        for at in range(1, x.shape[-1]):
            result[..., at] = operation(result[..., at - 1], x[..., at])
        return result

    def run(self, program, inputs):
        """The first formula of each output, before its last rounding."""
        held = []
        for step in program.steps:
            fmt, args = STORAGE[step.fmt], [held[arg] for arg in step.args]
            if step.primitive in ("input", "constant"):
                result = np.asarray((inputs if step.primitive == "input" else program.constants)[step.options[0]])
                result = result.astype(WIDE)
                result = self.flush(result, fmt) if step.primitive == "input" and not fmt.integer else result
                held_in = fmt if self.contract.intermediates == "reference" else self.fmt
                result = snap(result, held_in) if step.primitive == "constant" and not fmt.integer else result
            elif step.primitive in FUNCTIONS:
                result = self.function(step.primitive, *args)
            else:
                kernel = Kernel(STORAGE["float64"], "nearest") if fmt.integer else self
                if step.primitive == "bitcast":
                    args = [snap(args[0], STORAGE[step.options[0]])] if fmt.integer else args
                result = np.asarray(STEPS[step.primitive](kernel, step, *args), WIDE)
            if fmt.integer and step.primitive in WRAPPING:
                least = WIDE(fmt.lowest)
                result = (result - least) % WIDE(2) ** fmt.bits + least
            elif not fmt.integer and (step.primitive in ROUNDING or step.primitive in FUNCTIONS):
                narrower = fmt.precision < self.fmt.precision and self.contract.intermediates == "reference"
                result = self.store(result, fmt) if narrower else result
            held.append(np.broadcast_to(result, step.shape))
        return {name: held[formulas[0]] for name, formulas in program.outputs.items()}


def _quantise(kernel, step, x):
    fmt, optional = STORAGE[step.fmt], kernel.contract.skip_casts
    held = kernel.store(x, fmt) if optional or kernel.push != "random" else snap(x, fmt)
    return np.where(np.isinf(held) & (not fmt.has_inf), np.nan, held)


def _places(shape, offset, *strides):
    return offset + sum(
        (at * stride for at, stride in zip(np.indices(shape), strides, strict=True)), np.zeros(shape, int)
    )


def _overwrite(kernel, step, base, part):
    result = base.flatten()
    result[_places(part.shape, *step.options)] = part
    return result.reshape(base.shape)


def _whole(x):
    return np.nan_to_num(x, posinf=0, neginf=0).astype(np.int64)


def _gather(kernel, step, x, *indices):
    return x[tuple(np.clip(_whole(index), 0, size - 1) for index, size in zip(indices, x.shape, strict=False))]


def _scatter(combine):
    def run(kernel, step, base, updates, *indices):
        result, indices = base.copy(), np.broadcast_arrays(*map(_whole, indices))
        entries = list(np.ndindex(indices[0].shape))
        for at in kernel.rng.permutation(len(entries)):
            place = tuple(index[entries[at]] for index in indices)
            if all(0 <= each < size for each, size in zip(place, base.shape, strict=False)):
                result[place] = combine(kernel, result[place], updates[entries[at]])
        return result

    return run


def _maximum(kernel):
    return np.fmax if kernel.push == "up" else np.maximum


def _plain(function):
    return lambda kernel, step, *args: function(*args)


def _bits(function):
    return lambda kernel, step, *args: function(*map(_whole, args))


def _bitcast(kernel, step, x):
    return x.astype(float).astype(STORAGE[step.options[0]].dtype).view(STORAGE[step.fmt].dtype).astype(float)


STEPS = {
    "arange": lambda kernel, step: np.arange(step.shape[0]),
    "add": lambda kernel, step, a, b: kernel.add(a, b),
    "multiply": lambda kernel, step, a, b: kernel.multiply(a, b),
    "divide": lambda kernel, step, a, b: kernel.divide(a, b),
    "allow": lambda kernel, step, x, size: x,
    "matmul": lambda kernel, step, a, b: kernel.matmul(a, b),
    "sum": lambda kernel, step, x: kernel.total(x),
    "cumulative_sum": lambda kernel, step, x: kernel.running(kernel.add, x),
    "cumulative_product": lambda kernel, step, x: kernel.running(kernel.multiply, x),
    "cumulative_max": lambda kernel, step, x: kernel.running(_maximum(kernel), x),
    "max": lambda kernel, step, x: kernel.running(lambda a, b: np.where(a > b, a, b), x)[..., -1],
    "maximum": lambda kernel, step, a, b: _maximum(kernel)(a, b),
    "less_or_tie": lambda kernel, step, a, b: a <= b if kernel.push == "up" else a < b,
    "less": lambda kernel, step, a, b: ~(a >= b) if kernel.push == "up" else a < b,
    "reshape": lambda kernel, step, x: x.reshape(step.shape),
    "view": lambda kernel, step, x: x.ravel()[_places(step.shape, *step.options)],
    "concatenate": lambda kernel, step, *parts: np.concatenate(parts, *step.options),
    "overwrite": _overwrite,
    "gather": _gather,
    "scatter": _scatter(lambda kernel, old, new: new),
    "scatter_add": _scatter(Kernel.add),
    "scatter_add_in_place": _scatter(Kernel.add),
    "scatter_max": _scatter(lambda kernel, old, new: _maximum(kernel)(old, new)),
    "bitcast": _bitcast,
    **dict.fromkeys(("widen", "narrow", "to_integer"), _plain(lambda x: x)),
    "quantise": _quantise,
    "tie": _plain(lambda flags, *operands: flags),
    "negate": _plain(np.negative),
    "absolute": _plain(np.abs),
    "less_or_equal": _plain(np.less_equal),
    "equal": _plain(np.equal),
    "isnan": _plain(np.isnan),
    "select": _plain(np.where),
    "argmax": _plain(lambda x: x.argmax(-1)),
    "sort": _plain(np.sort),
    "argsort": _plain(lambda x: np.argsort(x, kind="stable")),
    "floor": _plain(np.floor),
    "truncate": _plain(np.trunc),
    "round_half_even": _plain(np.rint),
    "round_half_away": _plain(lambda x: np.trunc(x) + np.sign(x) * (np.abs(x - np.trunc(x)) >= 0.5)),
    "exponent": _plain(lambda x: np.frexp(x)[1]),
    "floor_divide": _bits(np.floor_divide),
    "shift_left": _bits(np.left_shift),
    "shift_right": _bits(np.right_shift),
    "bit_and": _bits(np.bitwise_and),
    "bit_or": _bits(np.bitwise_or),
    "bit_xor": _bits(np.bitwise_xor),
}
SUMS = (
    "add",
    "multiply",
    "matmul",
    "sum",
    "cumulative_sum",
    "cumulative_product",
    "scatter_add",
    "scatter_add_in_place",
)
ROUNDING = (*SUMS, "divide", "narrow")
WRAPPING = (*SUMS, "widen", "shift_left", "floor_divide")
