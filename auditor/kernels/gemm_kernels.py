"""GEMM's two kernels. Both add each element's products in order of k, so they give the same bits.

They take b transposed, as `bt` (n × k), so that one piece of code handles both inputs.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from auditor.kernels.codec import decoder, item_type
from auditor.kernels.device import Array, Number, cuda, device
from auditor.kernels.gemm_extras import Epilogue, Extras, Scale, finisher, sum_scaler, term_scaler
from auditor.kernels.intrinsics import conjugated, fma, loader, split
from auditor.kernels.launch import Kernel, kernel
from auditor.kernels.operands import Matrix, reader
from auditor.kernels.scalars import resolver
from oracles.formats import Format

DIRECT_THREADS = 128
_PLAIN = Extras()

SIDE = 16
"""A tile is shared among SIDE × SIDE threads."""
TILED_THREADS = SIDE * SIDE


class Tiling(NamedTuple):
    run: int
    """Half the side of a thread's patch of the tile."""
    depth: int
    """Values of k in a panel: the part of an input that shared memory holds at one time."""

    @property
    def size(self) -> int:
        return SIDE * 2 * self.run

    @property
    def pitch(self) -> int:
        """Distance between a panel's columns. The padding spreads a transposed input's stores over the banks."""
        return self.size + 4

    @property
    def span(self) -> int:
        """Rows of a panel that the block covers with one load a thread."""
        return TILED_THREADS // self.depth


def tiling(number: Any) -> Tiling:
    """As much as 128 registers a thread and 48 KiB of shared memory allow."""
    return Tiling(run=4, depth=16) if np.dtype(number).itemsize == 4 else Tiling(run=2, depth=8)


@cache
def direct_kernel(fmt_a: Format, fmt_b: Format, out: Format, number: Any, extras: Extras = _PLAIN) -> Kernel:
    """One thread for each element of the output, across batches."""
    read_a, read_b, dequantized = reader(fmt_a, number), reader(fmt_b, number), term_scaler(extras.block_scales, number)
    resolve, finish, zero = resolver(number), finisher(out, number, extras.epilogue), number(0)
    scaled = sum_scaler(extras.block_scales, number)

    @kernel(number, DIRECT_THREADS, resident=8)
    def gemm_direct(
        m: int,
        n: int,
        k: int,
        batch_count: int,
        alpha_value: Number,
        alpha_address: int,
        beta_value: Number,
        beta_address: int,
        a: Matrix,
        bt: Matrix,
        c: Matrix,
        scale_a: Scale,
        scale_b: Scale,
        epilogue: Epilogue,
    ) -> None:
        rest, row = split(cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x, m)
        batch, column = split(rest, n)
        if batch >= batch_count:
            return
        alpha, beta = resolve(alpha_value, alpha_address), resolve(beta_value, beta_address)
        terms = 0 if alpha == zero else k
        a_first = batch * a.batch_step + row * a.row_step
        b_first = batch * bt.batch_step + column * bt.row_step
        total = zero
        for term in range(terms):
            left = conjugated(read_a(a.address, a_first + term * a.column_step), a.conjugate)
            right = conjugated(read_b(bt.address, b_first + term * bt.column_step), bt.conjugate)
            total = fma(dequantized(left, scale_a, row, term), dequantized(right, scale_b, column, term), total)
        total = scaled(scaled(total, terms, scale_a, row), terms, scale_b, column)
        finish(c.address, batch * c.batch_step + row + column * c.column_step, terms, alpha, total, beta, epilogue, row)

    return gemm_direct


@cache
def _stager(fmt: Format, number: Any, block_scales: Format | None) -> tuple[Any, Any, Any]:
    """The steps of copying a panel. Arithmetic runs between the last two, which hides the latency of the loads."""
    load, decode, zero = loader(item_type(fmt)), decoder(fmt, number), number(0)
    depth, span, size = tiling(number).depth, tiling(number).span, fmt.dtype.itemsize
    count, dequantized = tiling(number).size // span, term_scaler(block_scales, number)

    @device
    def share(source: Matrix) -> tuple[int, int]:
        """The first row, and the column, that this thread copies. Neighbours take adjacent addresses."""
        thread = cuda.threadIdx.x
        if source.row_step == 1:
            return thread & (span - 1), thread // span
        return thread // depth, thread & (depth - 1)

    @device
    def prefetch(items: Array, source: Matrix, index: int, rows: int) -> None:
        address, step = source.address + index * size, span * source.row_step * size
        if rows > (count - 1) * span:  # away from the edges, one test serves every load
            for each in range(count):
                items[each] = load(address + each * step, 0)
        else:
            for each in range(count - 1):
                if each * span < rows:
                    items[each] = load(address + each * step, 0)

    @device
    def publish(
        panels: Array,
        slot: int,
        items: Array,
        conjugate: int,
        inside: bool,
        scale: Scale,
        row: int,
        last: int,
        term: int,
    ) -> None:
        # Columns past k must be zeros. Rows past the last may hold anything, since their sums are never stored.
        for each in range(count):
            value = conjugated(decode(items[each]), conjugate)
            value = dequantized(value, scale, min(row + each * span, last), term) if inside else zero
            panels[np.uint64(slot + each * span)] = value

    return share, prefetch, publish


@cache
def _multiplier(number: Any, depth: int) -> Any:
    """Add to a thread's sums the outer products of `depth` columns of the panels."""
    run, pitch = tiling(number).run, tiling(number).pitch
    patch = 2 * run

    if depth > 1:
        # Numba has no `#pragma unroll`, and NVVM leaves a loop this long rolled. Halving writes it out.
        half, offset = _multiplier(number, depth // 2), depth // 2 * pitch

        @device
        def multiply_halves(sums: Array, a_panels: Array, a_slot: int, b_panels: Array, b_slot: int) -> None:
            half(sums, a_panels, a_slot, b_panels, b_slot)
            half(sums, a_panels, a_slot + offset, b_panels, b_slot + offset)

        return multiply_halves

    @device
    def multiply(sums: Array, a_panels: Array, a_slot: int, b_panels: Array, b_slot: int) -> None:
        left, right = cuda.local.array(patch, number), cuda.local.array(patch, number)
        for i in range(patch):
            offset = i // run * SIDE * run + i % run
            left[i], right[i] = a_panels[np.uint64(a_slot + offset)], b_panels[np.uint64(b_slot + offset)]
        for j in range(patch):
            for step in range(patch):
                # Snaking lets each product reuse an operand of the last, which avoids conflicts between register banks.
                i = patch - 1 - step if j & 1 else step
                sums[j * patch + i] = fma(left[i], right[j], sums[j * patch + i])

    return multiply


@cache
def tiled_kernel(fmt_a: Format, fmt_b: Format, out: Format, number: Any, extras: Extras = _PLAIN) -> Kernel:
    """One block for each tile of the output, with panels double-buffered in shared memory and sums in registers.

    A thread's patch is two runs of rows by two runs of columns, half a tile apart, so that a warp's 128-bit reads of
    shared memory are contiguous.
    """
    share, prefetch_a, publish_a = _stager(fmt_a, number, extras.block_scales)
    _, prefetch_b, publish_b = _stager(fmt_b, number, extras.block_scales)
    run, depth = shape = tiling(number)
    item_a, item_b, multiply = item_type(fmt_a), item_type(fmt_b), _multiplier(number, depth)
    resolve, finish, zero = resolver(number), finisher(out, number, extras.epilogue), number(0)
    scaled = sum_scaler(extras.block_scales, number)
    tile, pitch = shape.size, shape.pitch
    patch, staged, panel = 2 * run, tile // shape.span, depth * pitch
    area, two_panels = patch * patch, 2 * panel

    @kernel(number, TILED_THREADS, resident=2)
    def gemm_tiled(
        m: int,
        n: int,
        k: int,
        batch_count: int,
        alpha_value: Number,
        alpha_address: int,
        beta_value: Number,
        beta_address: int,
        a: Matrix,
        bt: Matrix,
        c: Matrix,
        scale_a: Scale,
        scale_b: Scale,
        epilogue: Epilogue,
    ) -> None:
        a_panels = cuda.shared.array(two_panels, number, alignment=16)
        b_panels = cuda.shared.array(two_panels, number, alignment=16)
        a_items, b_items = cuda.local.array(staged, item_a), cuda.local.array(staged, item_b)
        sums = cuda.local.array(area, number)
        for each in range(staged):
            a_items[each] = b_items[each] = 0
        for each in range(area):
            sums[each] = zero

        rest, tile_row = split(cuda.blockIdx.x, (m + tile - 1) // tile)
        batch, tile_column = split(rest, (n + tile - 1) // tile)
        top, left = tile_row * tile, tile_column * tile
        # Pairs of adjacent threads share their rows, which halves the cycles of a 128-bit read.
        thread = cuda.threadIdx.x
        row, column = (thread >> 1 & (SIDE - 1)) * run, (thread // (2 * SIDE) * 2 + (thread & 1)) * run
        has_output = top + row < m and left + column < n

        (a_row, a_term), (b_row, b_term) = share(a), share(bt)
        a_index = batch * a.batch_step + (top + a_row) * a.row_step + a_term * a.column_step
        b_index = batch * bt.batch_step + (left + b_row) * bt.row_step + b_term * bt.column_step
        a_rows, b_rows = np.int32(min(m - top, tile) - a_row), np.int32(min(n - left, tile) - b_row)
        terms = 0 if resolve(alpha_value, alpha_address) == zero else k

        # Each turn loads one panel while multiplying the one before, so there is one more turn than there are panels.
        filling, unread = 0, terms
        while unread > -depth:
            if a_term < unread:
                prefetch_a(a_items, a, a_index, a_rows)
            if b_term < unread:
                prefetch_b(b_items, bt, b_index, b_rows)
            if has_output and unread != terms:
                multiply(sums, a_panels, (filling ^ 1) * panel + row, b_panels, (filling ^ 1) * panel + column)
            a_slot, b_slot = filling * panel + a_term * pitch + a_row, filling * panel + b_term * pitch + b_row
            a_at, b_at = terms - unread + a_term, terms - unread + b_term
            publish_a(a_panels, a_slot, a_items, a.conjugate, a_term < unread, scale_a, top + a_row, m - 1, a_at)
            publish_b(b_panels, b_slot, b_items, bt.conjugate, b_term < unread, scale_b, left + b_row, n - 1, b_at)
            cuda.syncthreads()
            a_index += depth * a.column_step
            b_index += depth * bt.column_step
            filling, unread = filling ^ 1, unread - depth

        if not has_output:
            return
        # A run-time index would send `sums` to memory, and writing all of it out would take long to compile. So its
        # columns move to the front one at a time. Nothing then ties the sums to particular register banks.
        totals = cuda.local.array(patch, number)
        alpha, beta = resolve(alpha_value, alpha_address), resolve(beta_value, beta_address)
        for across in range(patch):
            for each in range(patch):
                totals[each] = sums[each]
            for each in range(area - patch):
                sums[each] = sums[each + patch]
            j = left + column + across // run * SIDE * run + across % run
            for down in range(patch):
                i = top + row + down // run * SIDE * run + down % run
                if i < m and j < n:
                    total = scaled(scaled(totals[down], terms, scale_a, i), terms, scale_b, j)
                    index = batch * c.batch_step + i + j * c.column_step
                    finish(c.address, index, terms, alpha, total, beta, epilogue, i)

    return gemm_tiled
