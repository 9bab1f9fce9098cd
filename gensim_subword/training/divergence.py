"""Checks for weights that have diverged, and for vectors that have collapsed to one direction."""

import warnings

import numpy as np

from gensim_subword._util.arrays import normalize_rows
from gensim_subword._util.threads import map_batches
from gensim_subword.kernels.rows import are_rows_bounded

_MAX_WEIGHT = 1e4
_ROWS_PER_BATCH = 2**15
_MAX_MEAN_COSINE = 0.9
_MIN_WORDS_FOR_COLLAPSE, _SAMPLE_WORDS = 20, 2000


class DivergenceError(FloatingPointError, RuntimeError):
    """Training made the weights infinite or NaN."""


def check_divergence(matrix: np.ndarray, rows: np.ndarray | None = None, workers: int = 1) -> None:
    """Raise `DivergenceError` if a weight is NaN or too large. With `rows`, check only those of a padded matrix."""
    if rows is None:
        is_bounded = max(matrix.max(initial=0), -matrix.min(initial=0)) < _MAX_WEIGHT
    else:
        is_bounded = all(
            map_batches(
                lambda batch: are_rows_bounded(matrix, rows[batch], _MAX_WEIGHT), len(rows), _ROWS_PER_BATCH, workers
            )
        )
    if not is_bounded:
        raise DivergenceError(
            f"training diverged: a weight is NaN or exceeds {_MAX_WEIGHT:g}. The likely cause is a learning rate that "
            "is too high: lower alpha, and start again. If you supplied vectors, they must hold no NaN, and have "
            "norms of about 0.5 to 10"
        )


def warn_if_collapsed(vectors: np.ndarray) -> None:
    """Warn if the mean pairwise cosine is near 1. Post-processing prevents that, so only `refine=False` needs it."""
    if len(vectors) < _MIN_WORDS_FOR_COLLAPSE or vectors.shape[1] == 1:
        return
    mean = normalize_rows(vectors[:: len(vectors) // _SAMPLE_WORDS or 1]).mean(axis=0)
    if (cosine := mean @ mean) > _MAX_MEAN_COSINE:
        warnings.warn(
            f"the vectors have collapsed to one direction (mean cosine {cosine:.2f}), as they do on too little text: "
            "use refine=True, or more text or epochs",
            RuntimeWarning,
            stacklevel=4,
        )
