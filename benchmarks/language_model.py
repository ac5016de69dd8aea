"""Judge the logits of a whole trained language model: right ones must pass, and those of two faulty copies must fail.

python benchmarks/language_model.py [--model HuggingFaceTB/SmolLM2-135M-Instruct] [--device cpu] [--tokens 4 32]

The reference has eager attention, and the kernel under test is the same model with fused attention. One fault zeroes a
token after the middle layer, and the other makes that layer's attention scale 25% too large.
"""

import argparse
import copy
import math
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import auditor

TEXT = (
    "A floating-point number has a sign, an exponent and a fraction. Adding two of them rounds the result, so the "
    "order of a long sum changes its last digits. People who write kernels for graphics cards choose a tolerance "
    "for their tests, and loosen it whenever a test fails. After a few years nobody remembers why it has the "
    "value that it has. "
    "The weather was cold on Tuesday, and the train to the coast left an hour late. She bought bread, cheese and two "
    "apples at the station, opened her book at the third chapter, and did not look up until the sea came into view. "
)


def zero_a_token(layer, arguments, output):
    hidden = output[0] if isinstance(output, tuple) else output
    hidden[0, hidden.shape[1] // 2] = 0


def results(model, ids):
    fused = copy.deepcopy(model)
    fused.set_attn_implementation("sdpa")
    layer = fused.model.layers[len(fused.model.layers) // 2]
    yield "right", True, fused(ids).logits
    with layer.register_forward_hook(zero_a_token):
        yield "one token zeroed", False, fused(ids).logits
    layer.self_attn.scaling *= 1.25
    yield "one scale 25% off", False, fused(ids).logits


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--tokens", type=int, nargs=2, default=[4, 32], help="the sequences, and the length of each")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"])
    args = parser.parse_args()
    count = math.prod(args.tokens)
    ids = AutoTokenizer.from_pretrained(args.model)(TEXT * (count // 50 + 1), return_tensors="pt").input_ids
    ids = ids[0, :count].reshape(args.tokens).to(args.device)
    for dtype in args.dtypes:
        model = AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype, attn_implementation="eager")
        model, doubled = model.to(args.device), copy.deepcopy(model).to(args.device, torch.float64)
        started = time.perf_counter()
        doubled(ids).logits.sum().item()
        print(f"{dtype}: the reference takes {time.perf_counter() - started:.2f} s in float64")
        del doubled
        for name, right, logits in results(model, ids):
            started = time.perf_counter()
            verdict = auditor.check(lambda ids, model=model: model(ids).logits, logits, ids)
            print(
                f"  {name:19}{'passes' if verdict else 'fails':7}{verdict.typical_ratio:8.3g} of the limit,"
                f"{verdict.input_roundings:9.3g} input roundings, {verdict.constrained:.0%} constrained,"
                f" {time.perf_counter() - started:.1f} s{'' if verdict.ok == right else '   WRONG'}",
                flush=True,
            )


if __name__ == "__main__":
    main()
