"""Random problems, random contracts, and kernels that do the worst that a contract lets them, in exact arithmetic."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from oracles.arithmetic.exact import mp, round_to
from oracles.contract import Contract
from oracles.formats import FORMATS
from oracles.formats.rounding import decode, encode, join, nearest_held

REAL = [name for name, fmt in FORMATS.items() if fmt.stored and not (fmt.integer or fmt.part)]
OUTPUTS = [name for name in REAL if FORMATS[name].signed]
RELAXATIONS = {
    "accumulate": ["float16", "bfloat16", "float32"],
    "accumulate_bits": [14],
    "inputs": ["tf32", "float16", "bfloat16", "float8_e4m3fn", "float32"],
    "scalars": ["float16", "bfloat16"],
    "subnormals": ["flush"],
    "rounding": ["any"],
    "extra_roundings": [1, 2],
    "saturate": [True],
    "exp_ulps": [8, 1000],
    "prescale": [True],
    "skip_zeros": [True],
    "zero_alpha": ["multiply"],
    "complex_3m": [True],
}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def contract(rng):
    names = rng.permutation(list(RELAXATIONS))[: pick(rng, [0, 0, 1, 1, 2, 3, 6])].tolist()
    return Contract(**{name: pick(rng, RELAXATIONS[name]) for name in names})


def values(rng, shape, fmt, specials=True):
    """Short or full mantissas around one exponent, often at an end of the range, with zeros and specials among them."""
    shape, fmt = (2, *shape), FORMATS[fmt]
    anywhere = rng.integers(fmt.grain, fmt.emax + 1)
    centre = pick(rng, [0, 0, 0, fmt.emin, fmt.grain + 2, fmt.emax, fmt.emin // 2, fmt.emax // 2, anywhere])
    spread = pick(rng, [0, 0, 2, 12, fmt.emax])
    mantissas = rng.integers(-4, 5, shape) / 4 if rng.random() < 0.4 else rng.uniform(-2, 2, shape)
    parts = np.ldexp(mantissas, np.minimum(centre + rng.integers(-spread, spread + 1, shape), fmt.emax))
    parts[rng.random(shape) < pick(rng, [0, 0, 0.4])] = 0
    if specials and rng.random() < 0.1:
        parts[rng.random(shape) < 0.2] = pick(rng, [np.nan, np.inf, -np.inf])
    return encode(join(parts), fmt)


def gemm_problem(rng, m, n, k):
    """The operands as `check` takes them, and the output's format."""
    first = pick(rng, ["float32", "float64", "complex64", "complex128", "bfloat16", "float16", pick(rng, REAL)])
    real = not FORMATS[first].part
    second = pick(rng, REAL) if real and rng.random() < 0.15 else first
    out = pick(rng, OUTPUTS) if real and (rng.random() < 0.3 or first not in OUTPUTS) else first
    operands = {"a": values(rng, (m, k), first), "b": values(rng, (k, n), second), "c": values(rng, (m, n), out)}
    for name, plain in (("alpha", 1.0), ("beta", 0.0)):
        drawn = complex(values(rng, (), FORMATS[first].accumulator.name, specials=False))
        operands[name] = pick(rng, [plain, plain, drawn, drawn, 1 - plain, 0.1])
    if real and rng.random() < 0.2:
        operands |= {"scale_a": values(rng, (m,), "float32", False), "scale_b": values(rng, (n,), "float32", False)}
    return operands, out


def softmax_problem(rng, m, n):
    fmt = pick(rng, ["float32", "float64", "float16", "bfloat16", pick(rng, OUTPUTS)])
    x = rng.normal(pick(rng, [0, 0, 30, -1000]), pick(rng, [0, 1e-3, 1, 1, 10, 60, 400]), (m, n))
    x = decode(values(rng, (m, n), fmt))[0] if rng.random() < 0.2 else x
    x[rng.random((m, n)) < pick(rng, [0, 0, 0.3])] = pick(rng, [-np.inf, -1e9])
    return encode(x, FORMATS[fmt]), pick(rng, [fmt, fmt, pick(rng, OUTPUTS)])


@dataclass
class Rounding:
    fmt: object
    direction: str = "nint"
    """One of mpmath's three, or "chop"."""
    flushes: bool = False
    saturates: bool = False

    def __call__(self, x):
        x = mp.mpf(x)
        if mp.isfinite(x):
            if self.flushes and abs(x) < self.fmt.least_normal:
                return mp.zero
            x = mp.mpf(round_to(x, self.fmt, self.direction.replace("chop", "floor" if x > 0 else "ceil")))
        if mp.isinf(x) and (self.saturates or not self.fmt.has_nan):
            return mp.sign(x) * self.fmt.largest
        if mp.isnan(x) or (mp.isinf(x) and not self.fmt.has_inf):
            return mp.nan if self.fmt.has_nan else mp.zero
        return x


class Machine:
    """One random way of using every freedom in a contract."""

    def __init__(self, rng, contract, inputs, out, may_chop):
        self.rng, self.contract = rng, contract
        wide = any(fmt.precision > 24 for fmt in inputs)
        held = FORMATS[contract.accumulate or ("float64" if wide else "float32")]
        anyhow = ["nint", "chop", "floor", "ceil"]
        last = pick(rng, anyhow) if contract.rounding == "any" else "nint"
        narrow = may_chop and min(fmt.precision for fmt in inputs) < held.precision
        step = "chop" if narrow and rng.random() < 0.7 else last
        accumulator = held
        if contract.accumulate_bits and contract.accumulate_bits < held.precision:
            largest = math.ldexp(2 - 2.0 ** (1 - contract.accumulate_bits), held.emax)
            accumulator, step = replace(held, precision=contract.accumulate_bits, largest=largest), "chop"
        flushes = contract.flushes
        self.round = Rounding(accumulator, step, flushes)
        self.output = Rounding(out.real, last, flushes, contract.saturate)
        self.held = Rounding(held, pick(rng, anyhow), flushes)
        self.scalar = Rounding(FORMATS[contract.scalars], pick(rng, anyhow), flushes) if contract.scalars else self.held
        self._narrow = contract.inputs and Rounding(FORMATS[contract.inputs], pick(rng, anyhow), flushes, True)

    def load(self, x, fmt):
        x = mp.zero if self.contract.flushes and abs(x) < fmt.least_normal else mp.mpf(x)
        if self._narrow and (mp.isfinite(x) or not self._narrow.fmt.has_inf):
            return self._narrow(x)
        return x

    def add_up(self, terms):
        terms = list(terms) or [mp.zero]
        while len(terms) > 1:
            x, y = (terms.pop(self.rng.integers(len(terms))) for _ in range(2))
            terms.append(self.round(x + y))
        return terms[0]

    def times(self, x, y):
        if len(x) == 1 or len(y) == 1:
            return [self.round(p * q) for p in x for q in y]
        inner = self.round if self.rng.random() < 0.5 else lambda fused: fused
        rotated = self.round(x[1] * y[1])
        return [self.round(inner(x[0] * y[0]) - rotated), self.round(self.round(x[0] * y[1]) + inner(x[1] * y[0]))]

    def three_products(self, x, y):
        real, rotated = self.round(x[0] * y[0]), self.round(x[1] * y[1])
        both = self.round(self.round(x[0] + x[1]) * self.round(y[0] + y[1]))
        return [self.round(real - rotated), self.round(self.round(both - real) - rotated)]

    def store(self, parts, out):
        stored = np.array([float(self.output(part)) for part in parts])
        return np.where(np.isfinite(stored), nearest_held(stored, out.real), stored)


def gemm(rng, contract, operands, out):
    """A legal product: the multipliers go on a, on b, on each product, on the sum or on each other."""
    a, b, c = (decode(operands[name]) for name in "abc")
    out, formats = FORMATS[out], [FORMATS[operands[name].dtype.name].real for name in "ab"]
    machine, result = Machine(rng, contract, formats, out, may_chop=True), np.empty(c.shape)
    alpha, beta = (complex(operands[name]) for name in ("alpha", "beta"))
    product = machine.three_products if contract.complex_3m and len(a) == 2 else machine.times

    def scalar(z):
        return [machine.scalar(part) for part in ([z.real, z.imag] if z.imag else [z.real])]

    def scaled(x, multipliers):
        return reduce(machine.times, multipliers, x)

    for i, j in np.ndindex(c.shape[1:]):
        multipliers = [scalar(alpha)] * (alpha != 1)
        if "scale_a" in operands:
            multipliers += [scalar(float(operands["scale_a"][i])), scalar(float(operands["scale_b"][j]))]
            if alpha != 0 and rng.random() < 0.3:
                multipliers = [machine.times(*multipliers[:2]), *multipliers[2:]]
        on = {"a": [], "b": [], "product": [], "sum": []}
        for multiplier in multipliers:
            on[pick(rng, list(on))].append(multiplier)

        terms = []
        ignored = alpha == 0 and contract.zero_alpha == "ignore"
        for x, y in () if ignored else zip(a[:, i].T, b[:, :, j].T, strict=True):
            x, y = ([machine.load(part, fmt) for part in z] for z, fmt in zip((x, y), formats, strict=True))
            if not contract.skip_zeros or (any(x) and any(y)):
                terms.append(scaled(product(scaled(x, on["a"]), scaled(y, on["b"])), on["product"]))
        if terms and on["sum"]:
            terms = [scaled([machine.add_up(part) for part in zip(*terms, strict=True)], on["sum"])]
        if contract.extra_roundings and terms:
            terms = [[machine.output(machine.add_up(part)) for part in zip(*terms, strict=True)]]
        if beta != 0:
            terms.append(machine.times([machine.held(part) for part in c[:, i, j]], scalar(beta)))
        result[:, i, j] = machine.store([machine.add_up(term[part] for term in terms) for part in range(len(c))], out)
    return join(result).astype(out.dtype)


def softmax(rng, contract, x, out):
    """A legal softmax, two-pass, online or by logsumexp, whose exponentials are as wrong as they may be."""
    fmt, out = FORMATS[x.dtype.name], FORMATS[out]
    machine, result = Machine(rng, contract, [fmt], out, may_chop=False), np.empty(x.shape)
    fl, sign = machine.round, pick(rng, [-1, 1])

    def exp(argument, sign):
        if argument == 0 or not mp.isfinite(argument) or abs(argument) > 5000:
            return mp.exp(argument if not abs(argument) > 5000 else argument * mp.inf)
        with mp.workprec(120):
            true = mp.exp(argument)
        error = (2 * contract.exp_ulps - 2) * fl.fmt.unit  # the rounding adds the rest
        return fl(true * (mp.one + error) ** sign)

    for i, given in enumerate(decode(x)[0]):
        row = [machine.load(each, fmt) for each in given]
        if any(map(mp.isnan, row)) or mp.isinf(top := max(row)):
            result[i] = machine.store([mp.nan] * len(row), out)
            continue
        total = machine.add_up(exp(fl(each - top), -sign) for each in row)
        if rng.random() < 0.5:
            running, total = min(filter(mp.isfinite, row)), mp.zero
            for each in sorted(row):
                total = fl(total * exp(fl(running - max(each, running)), -sign))
                running = max(each, running)
                total = fl(total + exp(fl(each - running), -sign))
        weights = [exp(fl(each - top), sign) for each in row]
        weights = map(machine.output, weights) if contract.extra_roundings else weights
        found = [fl(weight * fl(1 / total)) for weight in weights]
        if contract.prescale and total > 0 and rng.random() < 0.5:
            with mp.workprec(120):
                logarithm = mp.log(total)
            found = [exp(fl(each - fl(top + fl(logarithm))), sign) for each in row]
        result[i] = machine.store(found, out)
    return result.astype(out.dtype)
