"""Extracts, merges and applies the int8-quantized weight deltas that a cluster's replicas exchange.

Summing the replicas' deltas of a row overshoots where the loss is steep, and averaging them learns slowly where it is
flat. So the sum is divided by clip(exposure * eigenvalue, 1, number of replicas) along each axis of the curvature.
A row's exposure measures how much training it received since the last merge. `scratch` is always one padded row.
"""

from typing import NamedTuple

import numpy as np

from gensim_subword.kernels.jit import inline_function, no_allocation_kernel
from gensim_subword.kernels.rows import add_row, clear_row, dot_rows, prefetch_row
from gensim_subword.kernels.simd import WIDTH, absolute, load, maximum, reduce_max, reduce_sum, splat, store

SUMMED, AVERAGED = 1e-12, 1e12
"""Exposures that make the merge a plain sum and a plain mean."""

_MAX_QUANTIZED = 127
_PREFETCH_DISTANCE = 6


class Deltas(NamedTuple):
    """Among the rows being merged, the one at `indices[i]` changes by `scales[i] * quantized[i]`. Indices ascend."""

    indices: np.ndarray
    scales: np.ndarray
    quantized: np.ndarray


class Curvature(NamedTuple):
    axes: np.ndarray  # The top eigenvectors, as rows.
    eigenvalues: np.ndarray  # Those of `axes`, followed by the mean of all others.


class DeltaSums(NamedTuple):
    """Sums over the replicas, for a block of consecutive indices."""

    deltas: np.ndarray
    exposures: np.ndarray
    squared_exposures: np.ndarray


@inline_function
def _clamp_column(deltas: Deltas, first: int) -> int:
    """Shift the last WIDTH columns back to overlap the previous ones, since `deltas.quantized` has no padding."""
    return min(first, deltas.quantized.shape[1] - WIDTH)


@inline_function
def _quantize_row(scratch: np.ndarray, deltas: Deltas, entry: int) -> bool:
    """Quantize `scratch` into `entry`, or return False if it is zero. NaN and infinity propagate to the scale."""
    maxima = sums = splat(0)
    for column in range(0, scratch.shape[1], WIDTH):
        magnitudes = absolute(load(scratch, 0, column))
        maxima, sums = maximum(maxima, magnitudes), sums + magnitudes
    if reduce_sum(sums) == 0:
        return False
    scale = max(np.float32(reduce_max(maxima) / _MAX_QUANTIZED), np.float32(1e-30))
    deltas.scales[entry] = scale if np.isfinite(reduce_sum(sums)) else reduce_sum(sums)
    inverse_scale = np.float32(1) / scale
    for first in range(0, scratch.shape[1], WIDTH):
        for lane in range(WIDTH):
            index = np.uintp(_clamp_column(deltas, first) + lane)
            deltas.quantized[np.uintp(entry), index] = np.int32(np.rint(scratch[0, index] * inverse_scale))
    return True


@inline_function
def _unpack_row(deltas: Deltas, entry: int, scratch: np.ndarray) -> None:
    for first in range(0, scratch.shape[1], WIDTH):
        for lane in range(WIDTH):
            column = np.uintp(_clamp_column(deltas, first) + lane)
            scratch[0, column] = deltas.quantized[np.uintp(entry), column]


@no_allocation_kernel
def extract_deltas(values: np.ndarray, base: np.ndarray, rows: np.ndarray, scratch: np.ndarray, deltas: Deltas) -> int:
    """Write the nonzero `values[rows] - base[rows]` to `deltas`, reset them to `base`, and return their number."""
    count = 0
    for index in range(len(rows)):
        row, lookahead = rows[index], rows[min(index + _PREFETCH_DISTANCE, len(rows) - 1)]
        prefetch_row(values, lookahead)
        prefetch_row(base, lookahead)
        for column in range(0, values.shape[1], WIDTH):
            store(scratch, 0, column, load(values, row, column) - load(base, row, column))
        if _quantize_row(scratch, deltas, count):
            deltas.indices[count] = index
            count += 1
            for column in range(0, values.shape[1], WIDTH):
                store(values, row, column, load(base, row, column))
    return count


@no_allocation_kernel
def apply_deltas(deltas: Deltas, rows: np.ndarray, scratch: np.ndarray, values: np.ndarray, base: np.ndarray) -> None:
    """Add `deltas` to `values[rows]` and `base[rows]`. Rows that were equal in both stay bit-identical."""
    for entry in range(len(deltas.indices)):
        _unpack_row(deltas, entry, scratch)
        for matrix in (values, base):
            prefetch_row(matrix, rows[deltas.indices[min(entry + _PREFETCH_DISTANCE, len(deltas.indices) - 1)]])
            add_row(matrix, rows[deltas.indices[entry]], deltas.scales[entry], scratch, 0)


@no_allocation_kernel
def accumulate_deltas(
    deltas: Deltas, exposures: np.ndarray, entry: int, first: int, scratch: np.ndarray, sums: DeltaSums
) -> int:
    """Add the deltas from `entry` on that lie in the block starting at index `first`. Return the next entry."""
    while entry < len(exposures) and deltas.indices[entry] < first + len(sums.deltas):
        row = deltas.indices[entry] - first
        _unpack_row(deltas, entry, scratch)
        add_row(sums.deltas, row, deltas.scales[entry], scratch, 0)
        exposure = max(np.float64(exposures[entry]), SUMMED)
        sums.exposures[row] += exposure
        sums.squared_exposures[row] += exposure * exposure
        entry += 1
    return entry


@no_allocation_kernel
def merge_accumulated_deltas(
    sums: DeltaSums, first: int, curvature: Curvature, scratch: np.ndarray, merged: Deltas, count: int
) -> int:
    """Append the block's merged deltas to the `count` entries of `merged`, clear `sums`, and return the new count."""
    axes, eigenvalues = curvature
    for row in range(len(sums.deltas)):
        exposure = sums.exposures[row]
        if exposure == 0:
            continue
        # Replicas with unequal exposures count as fewer equal ones.
        replica_count = exposure * exposure / sums.squared_exposures[row]
        divisor = min(max(exposure * eigenvalues[-1], 1.0), replica_count)
        clear_row(scratch, 0)
        add_row(scratch, 0, 1 / divisor, sums.deltas, row)
        for axis in range(len(axes)):
            axis_divisor = min(max(exposure * eigenvalues[axis], 1.0), replica_count)
            if axis_divisor != divisor:
                correction = (1 / axis_divisor - 1 / divisor) * dot_rows(sums.deltas, row, axes, axis)
                add_row(scratch, 0, correction, axes, axis)
        if _quantize_row(scratch, merged, count):
            merged.indices[count] = first + row
            count += 1
        clear_row(sums.deltas, row)
        sums.exposures[row] = sums.squared_exposures[row] = 0
    return count
