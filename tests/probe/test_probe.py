"""The probe recovers arithmetic that is known because it is emulated."""

import ml_dtypes
import numpy as np
import pytest

import auditor
from auditor import Contract
from auditor.engine.processes.kernel_client import InProcess
from auditor.engine.run.plan import Request, plan
from auditor.probe import trees
from auditor.probe.precision import NEAREST, Bits
from auditor.probe.run import probe, probe_job
from auditor.reporting.probe import probe_text
from auditor.targets.declare import declaration_of
from zoo import parts
from zoo.correct import loops, orders
from zoo.faulty import accumulators, precision


def probed(kernel, dtype=None, terms=48):
    runner = InProcess(True, declaration_of(kernel))  # claiming a GPU keeps the CPU runner out of this process
    (job,) = plan(runner.describe(""), Request((dtype,) if dtype else ()))
    space = job.accepted()
    try:
        return probe_job(runner, job, space.fit({"m": 32, "n": 32, space.long_dims()[0]: terms}))
    finally:
        runner.close()


def tensor_core(dtype, out, block, aligned, kept):
    """Each step aligns its products and the sum so far to the largest, chops them, adds, and chops again."""

    def kernel(a, b):
        terms, total = a.astype(float)[:, None] * b.astype(float).T, np.zeros((len(a), b.shape[1], 1))
        for start in range(0, a.shape[1], block):
            step = np.concatenate([total, terms[..., start : start + block]], axis=-1)
            grain = np.ldexp(1.0, np.frexp(abs(step).max(axis=-1, keepdims=True))[1] - 1 - aligned)
            total = parts.keep_bits((np.trunc(step / grain) * grain).sum(axis=-1, keepdims=True), kept + 1, np.trunc)
        return total[..., 0].astype(np.float32).astype(out)

    return auditor.target("gemm", dtypes=[dtype], out_dtype=out)(kernel)


def test_an_h100_shows_through_a_float16_output():
    result = probed(loops.h100, "float16")
    reading = result.reading
    assert (reading.aligned, reading.kept, reading.rounding) == (Bits(25), Bits(23), "toward zero")
    assert (reading.output_rounding, reading.distinct_results) == (NEAREST, 1)
    assert trees.describe(reading.order) == "in sequence, 16 products a step"
    assert reading.contract() == Contract() and result.explained


def test_a_float8_tensor_core_is_the_hopper_preset():
    result = probed(tensor_core("float8_e4m3fn", "bfloat16", 32, 13, 13), terms=96)
    assert (result.reading.aligned, result.reading.kept) == (Bits(13), Bits(13))
    assert trees.describe(result.reading.order) == "in sequence, 32 products a step"
    assert probe_text(result).endswith('Contract(accumulate_bits=14)  # "hopper-fp8"') and result.explained


@auditor.target("gemm")
def flushes(a, b):
    return parts.flush(parts.running_sum(parts.flush(parts.terms(parts.flush(a), parts.flush(b)))))


@auditor.target("gemm")
def through_float16(a, b):
    return parts.through(np.float16, a) @ parts.through(np.float16, b)


@pytest.mark.parametrize(
    ("kernel", "contract"),
    [
        (precision.rounds_inputs_to_tf32, Contract(inputs="tf32")),
        (through_float16, Contract(inputs="float16")),
        (precision.chops_to_bfloat16, Contract(rounding="any")),
        (accumulators.accumulates_in_float16, Contract(accumulate="float16")),
        (accumulators.float8_summed_in_bfloat16, Contract(accumulate="bfloat16")),
        (flushes, Contract(subnormals="flush")),
    ],
)
def test_the_contract_is_the_one_that_the_kernel_needs(kernel, contract):
    result = probed(kernel, terms=12)
    assert result.reading.contract() == contract
    assert result.explained


def test_chopped_inputs_are_told_apart_by_operand():
    @auditor.target("gemm")
    def kernel(a, b):
        return a @ parts.keep_bits(b, 8, np.trunc)

    a, b = probed(kernel, terms=8).reading.inputs.values()
    assert (a.bits, b.bits, b.rounding) == (Bits(23), Bits(7), "toward zero")


def test_a_narrow_accumulator_is_not_taken_for_narrow_inputs():
    reading = probed(accumulators.double_summed_in_single, terms=8).reading
    assert reading.inputs["x"].bits == Bits(23, at_least=True)
    assert reading.contract() == Contract(accumulate="float32")


@pytest.mark.parametrize(
    ("kernel", "fuses", "order"),
    [
        (loops.fused, True, "in sequence"),
        (orders.reversed_order, False, "in reverse sequence"),
        (orders.pairwise, False, "pairwise"),
        (orders.blocked, False, "4 blocks of 7, each in sequence; then in sequence"),
        (orders.interleaved_lanes, False, "8 interleaved lanes of 3, each in sequence; then pairwise"),
    ],
)
def test_fusing_and_order(kernel, fuses, order):
    reading = probed(kernel, "float32", terms=24).reading
    assert (reading.fuses, reading.rounding, trees.describe(reading.order)) == (fuses, NEAREST, order)


def test_a_varying_order_shows_through_a_narrow_output():
    result = probed(orders.shuffled, "float16", terms=16)
    assert result.reading.order is None and result.reading.distinct_results > 1


def test_it_says_where_the_formats_hide_the_accumulator():
    @auditor.target("gemm", dtypes=["float8_e4m3fn"])
    def kernel(a, b):
        return parts.product(a, b).astype(ml_dtypes.float8_e4m3fn)

    result = probed(kernel, terms=8)
    assert result.reading.kept == Bits(22, at_least=True)
    assert "hides any more" in probe_text(result) and "cannot tell" in probe_text(result)


def test_a_broken_kernel_is_no_reading():
    @auditor.target("gemm")
    def doubled(a, b):
        return 2 * a @ b

    @auditor.target("gemm")
    def declines(a, b):
        raise auditor.Unsupported("too small")

    assert "has a bug" in probed(doubled).obstacle
    assert "too small" in probed(declines).obstacle


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [("numba.softmax", {}, "gemm or a gemv"), ("numpy.gemv", {"shape": {"k": 4}}, "no dimension k")],
)
def test_what_cannot_be_probed_is_refused(source, options, message):
    with pytest.raises(auditor.UsageError, match=message):
        next(probe(source, device="cpu", **options))


def test_the_command_ends_with_the_contract(cli):
    done = cli("probe", "numpy.gemm", "--dtype=f32", "--shape=m=32,n=32,k=16", "--device=cpu")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, '  Contract()  # "ieee"')
