"""NumPy helpers for the rows of a matrix, and for ragged arrays (flat values with offsets, as in CSR)."""

import numpy as np
from numpy.typing import ArrayLike


def compute_row_norms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.promote_types(vectors.dtype, np.float32)))


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` with each nonzero row scaled to unit norm."""
    norms = compute_row_norms(vectors)
    return vectors / np.where(norms > 0, norms, 1)[:, np.newaxis]


def find_differing_rows(vectors: np.ndarray, targets: np.ndarray, tolerance: float) -> np.ndarray:
    """Return a mask of the rows whose distance from `targets` is NaN or above `tolerance` times the target's norm."""
    return ~(compute_row_norms(vectors - targets) <= tolerance * compute_row_norms(targets))


def compute_offsets(lengths: ArrayLike) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def gather_ragged(offsets: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Select the rows `items` of a ragged array. Return their new offsets, and the indices of their values."""
    lengths = offsets[items + 1] - offsets[items]
    new_offsets = compute_offsets(lengths)
    return new_offsets, np.arange(new_offsets[-1]) + np.repeat(offsets[items] - new_offsets[:-1], lengths)
