"""The lines of a script that make its call in a setting."""

import textwrap
from dataclasses import dataclass

from auditor.engine.script.arrays import Arrays
from auditor.errors import Unavailable
from auditor.model.cause import DIFFERS, OVERRUN, PASSES_NAN, REUSED
from auditor.targets.arrays.host import DELAY
from strategies.settings import (
    EARLIER_RESULT,
    GRAPH,
    LONE_ROW,
    REPEATED,
    SIDE_STREAM,
    WITH_DIRTY_MEMORY,
)

VARIABLES = (
    "first",
    "second",
    "earlier",
    "staged",
    "stream",
    "graph",
    "blocks",
    "delay",
    "library",
    "guarded",
    "dirty",
    "busy",
)

_TORCH_ALLOCATOR = """\
# What the kernel allocates holds NaN, and so does a guard on either side.
def guarded(usual):
    def empty(*args, **options):
        x = usual.call_boxed(*args, **options)
        if not (size := x.untyped_storage().nbytes()):
            return x
        blocks.append(torch.UntypedStorage(size + 8192, device=x.device).fill_(255))
        return x.set_(blocks[-1][4096:-4096], 0, x.shape, x.stride())
    return torch.compiler.disable(empty)


blocks, library = [], torch.library.Library("aten", "IMPL")
for name in ("empty.memory_format", "empty_strided"):
    library.impl(name, guarded(torch.library.get_kernel(f"aten::{{name}}", "{key}")), "{key}", with_keyset=True)
torch._C._dynamo.guards._empty_strided_{device} = lambda shape, strides, dtype: torch.empty_strided(
    shape, strides, dtype=dtype, device="{device}"
)"""
_DIRTY = """\
# What the kernel allocates holds NaN.
def dirty(empty):
    def filled(*args, **options):
        x = empty(*args, **options)
        {fill}
        return x
    return filled


{empty}, {empty}_like = dirty({empty}), dirty({empty}_like)"""
_FILL = "x[...] = nan if x.dtype.kind in 'fc' else -1"
_EMPTY = {
    "numpy": ("np.empty", _FILL),
    "cupy": ("cupy.empty", _FILL),
    "numba": (
        "cuda.device_array",
        "x.copy_to_device(np.full(x.shape, nan if x.dtype.kind in 'fc' else -1).astype(x.dtype))",
    ),
}


@dataclass(frozen=True)
class Lines:
    """Those of one call."""

    made: list[str]
    launch: list[str]
    called: list[str]
    """The launch, with what must come before and after it."""
    outputs: list[str]
    """An expression for each."""
    checks: list[str]


@dataclass(frozen=True)
class _Streams:
    """How one library spells each step."""

    setup: str
    stage: str
    upload: str
    buffer: str
    side: str
    capture: tuple[str, ...]
    download: str


_STREAMS = {
    "torch": _Streams(
        "stream, delay = torch.cuda.Stream(), torch.cuda._sleep",
        "staged = memory.clone()",
        "",
        "memory",
        "with torch.cuda.stream(stream):",
        ("with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):",),
        "",
    ),
    "cupy": _Streams(
        "stream = cupy.cuda.Stream(non_blocking=True)\n"
        f"delay = lambda n: cupy.RawKernel({DELAY!r}, 'delay')((1,), (1,), (n,))",
        "staged = cupy.asarray(memory)",
        "device = cupy.asarray(memory)",
        "device",
        "with stream:",
        ("with stream:", "    stream.begin_capture()"),
        "memory[:] = device.get()",
    ),
}


def allocator(setting: str, symptom: str, arrays: Arrays) -> list[str]:
    device = "cuda" if arrays.gpu else "cpu"
    if arrays.library == "torch" and (setting in WITH_DIRTY_MEMORY or symptom == OVERRUN):
        return [_TORCH_ALLOCATOR.format(key=device.upper(), device=device)]
    if symptom == OVERRUN:
        raise Unavailable("only a script for PyTorch can put guards around what a kernel allocates")
    if setting in WITH_DIRTY_MEMORY and arrays.library in _EMPTY:
        return [_DIRTY.format(empty=_EMPTY[arrays.library][0], fill=_EMPTY[arrays.library][1])]
    return []


def body(setting: str, symptom: str, arrays: Arrays, own: Lines, other: Lines | None) -> list[str]:
    plain = [*own.made, *own.called]
    if symptom == OVERRUN:
        stray = "any(min(each[:4096].tolist() + each[-4096:].tolist()) < 255 for each in blocks)"
        return [*plain, f"if {stray}:", '    sys.exit("it wrote outside an array that it allocated")']
    if setting == REPEATED:
        again = [*plain, f"second = {_listed(own.outputs)}", *_comparison(symptom)]
        return [*plain, f"first = {_listed(own.outputs)}", "for _ in range(50):", *_indented(again)]
    if not other:
        return [*plain, *own.checks]
    theirs = [*other.made, *other.called]
    if setting == EARLIER_RESULT:
        returned = [each for each in other.outputs if each.startswith("result")]
        earlier = _listed([each.replace("result", "earlier", 1) for each in returned])
        check = [f"second = {earlier}", *_comparison(symptom)] if symptom == REUSED else own.checks
        return [*theirs, "earlier = result", f"first = {earlier}", "", *plain, *check]
    if setting == SIDE_STREAM:
        return _on_a_side_stream(arrays, own, other)
    second = _from_a_graph(arrays, own, other) if setting == GRAPH else theirs
    if symptom not in (DIFFERS, PASSES_NAN):
        return [*second, *own.checks]
    before, after = own.outputs, (own if setting == GRAPH else other).outputs
    if setting == LONE_ROW:  # only the first output is sure to have those rows
        before, after = [f"{before[0]}[-1]"], [f"{after[0]}[-1]"]
    return [*plain, f"first = {_listed(before)}", "", *second, f"second = {_listed(after)}", *_comparison(symptom)]


def _listed(outputs: list[str]) -> str:
    return f"[{', '.join(f'{each}.tolist()' for each in outputs)}]"


def _comparison(symptom: str) -> list[str]:
    if symptom == PASSES_NAN:
        return [
            'if repr(second).count("nan") > repr(first).count("nan"):',
            '    sys.exit(f"{first} became {second}"[:400])',
        ]
    return ["if repr(second) != repr(first):", '    sys.exit(f"{first} became {second}"[:400])']


def _on_other_values(arrays: Arrays, own: Lines, other: Lines) -> list[str]:
    """The kernel is warmed up on other values, and its own are kept for later."""
    how = _STREAMS[arrays.library]
    warm_up = [arrays.synchronize, how.side, *_indented(own.launch), arrays.synchronize]
    return [how.setup, *own.made, how.stage, *other.made, *filter(None, [how.upload]), *warm_up]


def _on_a_side_stream(arrays: Arrays, own: Lines, other: Lines) -> list[str]:
    how = _STREAMS[arrays.library]
    late = [
        "delay(10**8)  # the operands arrive late",
        f"{how.buffer}[:] = staged",
        *own.launch,
        *filter(None, [how.download]),
    ]
    once = [*_on_other_values(arrays, own, other), "delay(busy)", how.side, *_indented([*late, *own.checks])]
    return [
        "for busy in (0, 10**9):  # the default stream is idle, and then busy",
        *_indented([*once, arrays.synchronize]),
    ]


def _from_a_graph(arrays: Arrays, own: Lines, other: Lines) -> list[str]:
    how = _STREAMS[arrays.library]
    captured = [*how.capture, *_indented(own.launch)]
    ended, replay = (["graph = stream.end_capture()"], "graph.launch()") if how.download else ([], "graph.replay()")
    replayed = [
        arrays.synchronize,
        replay,
        f"{how.buffer}[:] = staged",
        replay,
        arrays.synchronize,
        *filter(None, [how.download]),
    ]
    return [*_on_other_values(arrays, own, other), *captured, *ended, *replayed]


def _indented(lines: list[str]) -> list[str]:
    return [textwrap.indent(line, "    ") for line in lines]
