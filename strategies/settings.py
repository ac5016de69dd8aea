"""The settings of a call: what surrounds it, apart from its arguments. A case has one, as a parameter."""

from dataclasses import dataclass

SETTING = "setting of the call"

CLEAN, DIRTY = "", "dirty memory"
"""What the kernel allocates holds zeros, or NaN. A search's cases are dirty, and shrink to clean ones if they can."""
UNREAD, MASKED, EARLIER_RESULT = "unread NaN", "masked NaN", "earlier result"
SIDE_STREAM, FRESH_COMPILE = "side stream", "fresh compile"
REPEATED, LONE_ROW, GRAPH = "repeated call", "lone row", "CUDA graph"
OF_ONE_CALL, WITH_DIRTY_MEMORY = (CLEAN, DIRTY), (DIRTY, SIDE_STREAM)


@dataclass(frozen=True)
class Setting:
    when: str
    """It continues "it fails when ..."."""
    without: str
    """It continues "it passes when ..."."""
    every: int = 0
    """One in so many of the cases that pass is called again in it."""
    promise: str = ""
    """With this promise it must give the bits of a plain call."""


SETTINGS = {
    DIRTY: Setting("the memory that it allocates is dirty", "that memory holds zeros"),
    UNREAD: Setting("entries that the reference never reads hold NaN", "those entries are finite", 4),
    MASKED: Setting("entries that the reference masks out hold NaN", "those entries are finite", 7, "ignores-masked"),
    EARLIER_RESULT: Setting("an earlier result is still in use", "no earlier result is kept", 31),
    SIDE_STREAM: Setting("it is called on a side stream", "it is called on the default stream", 37),
    FRESH_COMPILE: Setting("it is compiled for these very sizes", "it has been compiled for other sizes"),
    REPEATED: Setting("the call is repeated", "it is called once", 2, "deterministic"),
    LONE_ROW: Setting("its last row comes without the others", "the rows stay together", 2, "batch-invariant"),
    GRAPH: Setting("it is captured in a CUDA graph and replayed", "it is called directly", 17, "cuda-graph"),
}
PROMISES = tuple(each.promise for each in SETTINGS.values() if each.promise)
