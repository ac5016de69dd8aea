"""Thirty PyTorch references as people write them in tests, each with an example, a right kernel and a faulty one.

They follow the habits of vLLM, FlashAttention, FlashInfer, SGLang, Mamba, flash-linear-attention, DeepGEMM and
Liger-Kernel, but share no code with those. A model wrote them without reading the auditor's source. They measure what
the auditor takes unchanged, so never edit a reference to suit it.
"""

from zoo.as_written import attention, experts, quantisers, sampling, sequences, serving, training

PROBLEMS = {
    f"{module.__name__.rpartition('.')[2]}.{problem.name}": problem
    for module in (attention, serving, experts, sampling, quantisers, sequences, training)
    for problem in module.PROBLEMS
}
