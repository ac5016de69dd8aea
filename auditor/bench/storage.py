"""From BLAS's transposes, leading dimensions, increments and strides to layouts."""

from dataclasses import replace

from auditor.bench.settings import Settings
from strategies.layouts import COLUMN_MAJOR, ROW_MAJOR, Layout


def transposition(settings: Settings, operand: str) -> str:
    if (trans := settings.text(f"trans{operand}").upper()) not in ("N", "T", "C"):
        raise settings.refusal(f"trans{operand}", "it must be N, T or C")
    return trans


def matrix(settings: Settings, operand: str, shape: tuple[int, int], trans: str, raises_ld: bool = True) -> Layout:
    """The layout of op(X), which has this shape, where X is stored by columns."""
    rows, flag = shape[trans != "N"], f"ld{operand}"
    ld = settings.integer(flag)
    if ld < rows and settings.given(flag):
        if not raises_ld:
            raise settings.refusal(flag, f"it must be at least {rows}")
        settings.note(f"{flag} is raised to {rows}")
    return Layout(order=COLUMN_MAJOR if trans == "N" else ROW_MAJOR, pad=max(ld - rows, 0), conjugated=trans == "C")


def vector(settings: Settings, operand: str) -> Layout:
    if not (increment := settings.integer(f"inc{operand}", 1, least=-(1 << 62))):
        raise settings.refusal(f"inc{operand}", "it must not be zero")
    return Layout(step=abs(increment), reversed=(-1,) * (increment < 0))


def strided(settings: Settings, operand: str, layout: Layout, shape: tuple[int, ...], output: bool) -> Layout:
    """The layout of a batch, from that of one member. `shape` begins with the batch count."""
    flag, packed = f"stride_{operand}", layout.strides(shape)[0]
    stride = settings.integer(flag)
    raised = operand in settings.client.raises_strides and settings.off("any_stride")
    if shape[0] <= 1:
        return layout
    if stride >= packed or not settings.given(flag):
        spare = max(stride - packed, 0)
        return replace(layout, gap=spare) if len(shape) > 2 else replace(layout, pad=spare)
    if raised:
        settings.note(f"{flag} is raised to {packed}")
        return layout
    if stride == 0 and not output:
        return replace(layout, broadcast=(-len(shape),))
    if interleaved := _interleaved(layout, shape, stride):
        return interleaved
    raise settings.refusal(flag, f"batches that overlap are not audited, and these are {packed} elements long")


def _interleaved(layout: Layout, shape: tuple[int, ...], stride: int) -> Layout | None:
    """The layout of a batch whose members take turns within each leading dimension or increment, if they do."""
    *inner, outer, batch = layout.nesting(len(shape))
    spare = abs(layout.strides(shape)[outer]) - stride * shape[batch]
    if spare < 0 or stride < (shape[inner[0]] if inner else 1):
        return None
    if inner:
        return replace(layout, order=(*inner, batch), pad=stride - shape[inner[0]], gap=spare)
    return replace(layout, order=(batch,), step=stride, pad=spare)
