"""Operands from a trained model, Hugging Face's DistilGPT-2, as it reads this project's README."""

from functools import cache
from pathlib import Path

import numpy as np

MODEL = "distilbert/distilgpt2"
LAYERS = 6
_TOKENS, _HEAD, _ROWS, _COLUMNS = 512, 64, 8, 16


@cache
def _run():
    """The model, the input and output of each of its modules by name, and its logits."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, seen = AutoModelForCausalLM.from_pretrained(MODEL), {}
    for name, module in model.transformer.h.named_modules():
        if not list(module.children()):
            module.register_forward_hook(lambda _, given, out, name=name: seen.update({name: (given[0][0], out[0])}))
    text = (Path(__file__).parents[2] / "README.md").read_text()
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt", truncation=True, max_length=_TOKENS)
    with torch.no_grad():
        return model.requires_grad_(False), seen, model(**tokens).logits[0]


def operands(layer):
    """By the name of a problem's kernel. The first token, whose values are far the largest, is always a row."""
    (model, seen, logits), rng = _run(), np.random.default_rng(layer)
    block, rows = model.transformer.h[layer], [0, *rng.choice(len(logits), _ROWS - 1).tolist()]
    hidden, mlp = seen[f"{layer}.ln_2"][0][rows], block.mlp
    q, k, v = (x[:, layer * _HEAD : (layer + 1) * _HEAD] for x in seen[f"{layer}.attn.c_attn"][1].chunk(3, dim=1))
    found = {
        "matrix_product": [seen[f"{layer}.mlp.c_proj"][0][rows], mlp.c_proj.weight.T[:_COLUMNS]],
        "softmax": [logits[rows[:2]]],
        "rms_norm": [hidden, block.ln_2.weight],
        "layer_norm": [hidden, block.ln_2.weight],
        "attention": [q[rows], k, v],
        "mlp": [
            seen[f"{layer}.mlp.c_fc"][0][rows[:4]],
            mlp.c_fc.weight.T,
            mlp.c_fc.bias,
            mlp.c_proj.weight.T[:_COLUMNS],
        ],
    }
    return {name: [x.numpy() for x in arrays] for name, arrays in found.items()}
