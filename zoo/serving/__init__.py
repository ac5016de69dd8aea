"""Real GPU kernels that each have one fault of the setting of a call, or of size, and a mended twin.

A language model wrote the kernels and labelled them, without reading the auditor's search. The target `name` in `file`
has the fault, and `name_mended` is the same code without it.
"""

from typing import NamedTuple


class Fault(NamedTuple):
    file: str  # in this folder
    name: str
    kind: str
    on_cpu: bool  # whether it can show at small sizes in Triton's interpreter or on the CPU runner


CAUSES = {
    "dirty memory": "allocates is dirty",
    "overrun": "writes outside an array that it allocates",
    "earlier result": "an earlier result",
    "unread": "never reads",
    "masked": "masks out",
    "side stream": "side stream",
    "cuda-graph": "CUDA graph",
    "deterministic": "the call is repeated",
    "batch-invariant": "without the others",
    "size": r"≥ \d{3}|is about [\d,]+ or more",
}
"""For each kind, a pattern that a right cause matches."""

FAULTS = [
    Fault("triton_memory.py", "adds_into_empty", "dirty memory", True),
    Fault("triton_memory.py", "skips_idle_splits", "dirty memory", True),
    Fault("triton_memory.py", "skips_empty_sequences", "dirty memory", True),
    Fault("triton_memory.py", "stores_whole_vectors", "overrun", True),
    Fault("triton_decode.py", "loads_whole_pages", "unread", True),
    Fault("triton_decode.py", "adds_its_mask", "masked", True),
    Fault("triton_decode.py", "reads_longest_on_host", "cuda-graph", False),
    Fault("triton_decode.py", "splits_by_rows", "batch-invariant", True),
    Fault("triton_sizes.py", "caps_its_grid", "size", False),
    Fault("triton_sizes.py", "carries_squares_over", "size", False),
    Fault("triton_sizes.py", "reuses_first_labels", "size", False),
    Fault("triton_sizes.py", "assumes_full_groups", "size", False),
    Fault("numba_kernels.py", "adds_into_device_array", "dirty memory", True),
    Fault("numba_kernels.py", "stores_spare_rows", "overrun", True),
    Fault("numba_kernels.py", "returns_cached_buffer", "earlier result", True),
    Fault("numba_kernels.py", "multiplies_by_mask", "masked", True),
    Fault("numba_kernels.py", "divides_index_in_float32", "size", False),
    Fault("numba_kernels.py", "rounds_strips_down", "size", False),
    Fault("cuda_kernels.py", "launches_on_default_stream", "side stream", False),
    Fault("cuda_kernels.py", "clears_on_default_stream", "side stream", False),
    Fault("cuda_kernels.py", "keeps_scale_on_host", "cuda-graph", False),
    Fault("cuda_kernels.py", "adds_blocks_atomically", "deterministic", False),
    Fault("cuda_kernels.py", "walks_unused_pages", "unread", False),
    Fault("cuda_kernels.py", "multiplies_in_24_bits", "size", False),
    Fault("cuda_kernels.py", "counts_tiles_in_16_bits", "size", False),
    Fault("cuda_kernels.py", "adds_1024_partials", "size", False),
]
