"""Allocation of padded matrices, and operations on their rows.

A padded matrix is float32, starts on a cache line, and has zero columns up to a multiple of the SIMD width.
"""

from typing import NamedTuple

import numpy as np

from gensim_subword.kernels.jit import inline_function, no_allocation_kernel, view_read_only
from gensim_subword.kernels.simd import WIDTH, SimdVector, load, prefetch, reduce_sum, rsqrt, splat, store

ALIGNMENT = 64
_BYTES_PER_SPARE_BYTE = 8
_CHECKSUM_MULTIPLIER = 0x2545F4914F6CDD1D
_INTERLEAVED_CHECKSUMS = 16
"""A checksum is a serial chain of multiplications, so those of several rows are interleaved."""


def allocate_aligned(size: int, spare_bytes: int = 0) -> np.ndarray:
    """Return `size` zero bytes on a cache line. Spare capacity follows, and is not resident until it is used."""
    memory = np.zeros(ALIGNMENT + size + size // _BYTES_PER_SPARE_BYTE + spare_bytes, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size]


def allocate_padded(rows: int, columns: int, spare_rows: int = 0) -> np.ndarray:
    """Return a padded matrix of zeros, with capacity for `resize_rows` to add at least `spare_rows`."""
    stride = -(-columns // WIDTH) * WIDTH
    return allocate_aligned(4 * rows * stride, 4 * spare_rows * stride).view(np.float32).reshape(rows, stride)


def ensure_padded(matrix: np.ndarray) -> np.ndarray:
    """Return `matrix` if it is padded, or else a padded copy."""
    has_layout = matrix.dtype == np.float32 and matrix.flags.c_contiguous and matrix.shape[1] % WIDTH == 0
    if has_layout and matrix.ctypes.data % ALIGNMENT == 0:
        return matrix
    return copy_padded(matrix, len(matrix))


def copy_padded(matrix: np.ndarray, rows: int) -> np.ndarray:
    """Return a padded copy of `matrix`, extended with zeros to `rows` rows."""
    copy = allocate_padded(rows, matrix.shape[1])
    copy[: len(matrix), : matrix.shape[1]] = matrix
    return copy


def resize_rows(matrix: np.ndarray, rows: int) -> np.ndarray:
    """Extend a padded `matrix` with zeros to `rows` rows. The result shares its memory if the capacity suffices."""
    memory = matrix.base
    if rows == len(matrix):
        return matrix
    if type(memory) is np.ndarray and memory.dtype == np.uint8 and matrix.flags.writeable:
        start, size = matrix.ctypes.data - memory.ctypes.data, 4 * rows * matrix.shape[1]
        if 0 <= start < ALIGNMENT and start + size <= len(memory) and len(matrix):
            resized = memory[start : start + size].view(np.float32).reshape(rows, -1)
            resized[len(matrix) :] = 0
            return resized
    return copy_padded(matrix, rows)


class Trainable(NamedTuple):
    """A matrix with AdaGrad's sum of squared gradients for each element. Under SGD `accumulators` has no rows."""

    values: np.ndarray
    accumulators: np.ndarray


class LocalRowRange(NamedTuple):
    """A thread trains private copies of the rows from `first` to `stop`, which are stored `shift` rows further on."""

    first: int
    stop: int
    shift: int


@inline_function
def get_local_row(local_rows: LocalRowRange | None, row: int) -> int:
    if local_rows is None:
        return row
    return row + local_rows.shift * ((local_rows.first <= row) & (row < local_rows.stop))


@inline_function
def apply_gradient(matrix: Trainable, row: int, column: int, gradient: SimdVector, rate: SimdVector) -> None:
    """Take an SGD or AdaGrad step of gradient ascent on WIDTH columns of a row."""
    if len(matrix.accumulators):
        accumulated = load(matrix.accumulators, row, column) + gradient * gradient
        store(matrix.accumulators, row, column, accumulated)
        gradient = gradient * rsqrt(accumulated + 1e-10)
    store(matrix.values, row, column, load(matrix.values, row, column) + rate * gradient)


@inline_function
def prefetch_row(matrix: np.ndarray, row: int) -> None:
    for column in range(0, matrix.shape[1], WIDTH):
        prefetch(matrix, row * matrix.shape[1] + column)


@inline_function
def clear_row(matrix: np.ndarray, row: int) -> None:
    for column in range(0, matrix.shape[1], WIDTH):
        store(matrix, row, column, splat(0))


@inline_function
def add_row(target: np.ndarray, target_row: int, scale: float, source: np.ndarray, source_row: int) -> None:
    for column in range(0, target.shape[1], WIDTH):
        store(target, target_row, column, load(target, target_row, column) + scale * load(source, source_row, column))


@inline_function
def dot_rows(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> float:
    products = splat(0)
    for column in range(0, left.shape[1], WIDTH):
        products += load(left, left_row, column) * load(right, right_row, column)
    return reduce_sum(products)


@no_allocation_kernel
def merge_local_rows(matrix: np.ndarray, rows: np.ndarray, local: np.ndarray, base: np.ndarray, scale: float) -> None:
    """Add `scale * (local - base)` to `matrix[rows]`, and copy the result to `local` and `base`."""
    for index in range(len(rows)):
        for column in range(0, matrix.shape[1], WIDTH):
            merged = load(matrix, rows[index], column) + scale * (
                load(local, index, column) - load(base, index, column)
            )
            store(matrix, rows[index], column, merged)
            store(local, index, column, merged)
            store(base, index, column, merged)


@no_allocation_kernel
def are_rows_bounded(matrix: np.ndarray, rows: np.ndarray, limit: float) -> bool:
    """Return whether the norms of `matrix[rows]` are all below `limit`. NaN is not."""
    is_bounded = True
    for row in rows:
        is_bounded &= dot_rows(matrix, row, matrix, row) < limit * limit
    return is_bounded


def compute_row_checksums(vectors: np.ndarray) -> np.ndarray:
    """Return a checksum of each row's float32 bits, which is the same on every machine."""
    checksums = np.zeros(len(vectors), np.int64)
    bits = np.ascontiguousarray(vectors, np.float32).view(np.uint32)
    _write_row_checksums(view_read_only(bits), checksums.view(np.uint64))
    return checksums


@no_allocation_kernel
def _write_row_checksums(bits: np.ndarray, checksums: np.ndarray) -> None:
    for first in range(0, len(bits), _INTERLEAVED_CHECKSUMS):
        stop = min(first + _INTERLEAVED_CHECKSUMS, len(bits))
        for column in range(bits.shape[1]):
            for row in range(np.uintp(first), np.uintp(stop)):
                mixed = checksums[row] ^ checksums[row] >> np.uint64(29) ^ bits[row, column]
                checksums[row] = mixed * np.uint64(_CHECKSUM_MULTIPLIER)  # LLVM assumes no signed overflow.
