"""Time the training steps of a Llama with 1.2B parameters in bfloat16 on a GPU, unwatched and watched.

python benchmarks/watch_cost.py [--batch 4] [--tokens 1024] [--layers 16] [--liger] [--out FOLDER]

The weights are random. With --liger, Liger-Kernel's norms, rotary embedding, MLP and loss are patched in, and that
model is watched against the plain one.
"""

import argparse
import copy
import statistics
import time
from contextlib import nullcontext
from unittest.mock import patch

import torch
from transformers import LlamaConfig, LlamaForCausalLM
from transformers.models.llama import modeling_llama

import auditor

STEPS = 10


def with_liger(model):
    """Liger replaces the rotary function for all Llamas, so here that holds only within this model's attention."""
    from liger_kernel.transformers import apply_liger_kernel_to_llama, liger_rotary_pos_emb

    with patch.dict(vars(modeling_llama)):
        apply_liger_kernel_to_llama(model=model, rope=False)
    for layer in model.model.layers:
        layer.self_attn.forward = patch.object(modeling_llama, "apply_rotary_pos_emb", liger_rotary_pos_emb)(
            layer.self_attn.forward
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, usual in {"batch": 4, "tokens": 1024, "layers": 16}.items():
        parser.add_argument(f"--{name}", type=int, default=usual)
    parser.add_argument("--liger", action="store_true")
    parser.add_argument("--out", help="where to write the report")
    args = parser.parse_args()
    torch.manual_seed(0)
    sizes = {"vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": args.layers}
    with torch.device("cuda"):
        model = LlamaForCausalLM._from_config(
            LlamaConfig(**sizes, num_key_value_heads=8, tie_word_embeddings=True), dtype=torch.bfloat16
        )
        tokens = torch.randint(128256, (args.batch, args.tokens))
    plain = copy.deepcopy(model) if args.liger else None
    if args.liger:
        with_liger(model)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)

    def seconds(count, watching):
        found = []
        with watching as watched:
            for _ in range(count):
                started = time.perf_counter()
                model(tokens, labels=tokens, use_cache=False).loss.backward()
                if not args.liger:
                    optimizer.step()
                optimizer.zero_grad()
                torch.cuda.synchronize()
                found.append(time.perf_counter() - started)
        return found, watched

    usual = statistics.median(seconds(STEPS, nullcontext())[0][2:])
    started = time.perf_counter()
    (first, *later), watched = seconds(1 if args.liger else STEPS, auditor.watch(model, plain, out=args.out))
    print(watched, f"\n\nA step takes {usual * 1000:.0f} ms. Watched, the first takes {first:.2f} s,", end=" ")
    print(f"and all {time.perf_counter() - started:.1f} s with loading and the gradients.")
    if later:
        print(f"The later ones take {statistics.mean(later) / usual:.2f} times as long as an unwatched one.")


if __name__ == "__main__":
    main()
