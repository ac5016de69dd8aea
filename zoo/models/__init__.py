"""Thirty faults to plant in two trained models. A model wrote and labelled the faults without sight of the auditor."""

from . import language, vision
from .planting import Fault

__all__ = ["FAULTS", "Fault", "load", "step"]

MODELS = {"language": language, "vision": vision}
FAULTS = [*language.FAULTS, *vision.FAULTS]


def load(model, dtype, attention="sdpa"):
    """Give the pretrained "language" or "vision" model in eval mode."""
    source = MODELS[model]
    return source.LOADER.from_pretrained(source.CHECKPOINT, dtype=dtype, attn_implementation=attention).eval()


def step(model_name, model, seed=0):
    """Clear the gradients, run one forward and one backward pass on a seeded batch, and return the loss."""
    model.zero_grad(set_to_none=True)
    loss = MODELS[model_name].loss(model, seed)
    loss.backward()
    return loss.detach()
