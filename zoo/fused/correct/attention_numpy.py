"""Windowed and split attention, in other forms."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.parts import shares, tiles
from zoo.fused.references.attention_numpy import decode_attention, window_attention


@auditor.target(window_attention, dtypes=["float32", "float16"], limits={"seq": (1, 1024)})
def only_tiles_in_the_window(q, k, v, window):
    """Each tile of 32 queries loads only the keys that one of them can see."""
    behind, out = parts.distances(len(q)), np.empty(q.shape, q.dtype)
    for rows in tiles(len(q), 32):
        keys = slice(max(rows.start - window + 1, 0), rows.stop)
        visible = (behind[rows, keys] >= 0) & (behind[rows, keys] < window)
        out[rows] = parts.attend(parts.scaled_scores(q[rows], k[keys]), visible, v[keys])
    return out


@auditor.target(decode_attention, dtypes=["float32", "float16", "bfloat16"])
def decoding_split_over_keys(q, k, v, lengths):
    """Attends to four shares of the cache apart, and merges them by their maxima and totals."""
    live = np.arange(k.shape[1]) < lengths[:, None, None]
    scores, values = np.where(live, parts.scaled_scores(q, k), -np.inf), np.where(live.mT, parts.wide(v), 0)
    peaks, totals, outs = [], [], []
    for share in shares(k.shape[1], 4):
        peaks.append(scores[..., share].max(-1, keepdims=True))
        weights = np.exp(scores[..., share] - parts.safe_shift(peaks[-1]))
        totals.append(weights.sum(-1, keepdims=True))
        # A share with a live key totals at least 1, so the floor only spares an empty one from 0 / 0.
        outs.append(weights / np.maximum(totals[-1], 1) @ values[:, share])
    masses = np.stack(totals) * np.exp(np.stack(peaks) - np.max(peaks, 0))
    return (masses / masses.sum(0) * np.stack(outs)).sum(0).astype(q.dtype)
