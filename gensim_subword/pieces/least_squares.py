"""Fit subword vectors to given word vectors by ridge regression (after Zhao, Mudgal and Liang 2018).

With A the sparse matrix of each word's subword weights and V the word vectors, S minimizes |A S - V|^2 + penalty |S|^2.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from gensim_subword._util.progress import create_progress_bar
from gensim_subword._util.threads import map_in_threads
from gensim_subword.config import SUBWORD_RIDGE_PENALTY
from gensim_subword.kernels.composition import WORD_TAG, WordSubwordIndex
from gensim_subword.kernels.ridge import allocate_state, initialize_residual, run_iteration
from gensim_subword.kernels.rows import copy_padded
from gensim_subword.kernels.simd import WIDTH
from gensim_subword.pieces.index import filter_entries


def require_vectors(keys: Sequence[Hashable], vectors: np.ndarray) -> None:
    """Raise `ValueError` unless there is at least one key, and each has a finite vector."""
    if not len(keys) or len(vectors) != len(keys):
        raise ValueError(
            f"there are no word vectors to start from ({len(keys)} keys, {len(vectors)} vectors): train or load some"
        )
    is_finite = np.isfinite(vectors.max(axis=1)) & np.isfinite(vectors.min(axis=1))
    if not is_finite.all():
        raise ValueError(f"the vector of {keys[int(is_finite.argmin())]!r:.80} contains NaN or infinity")


def fit_subword_vectors(
    index: WordSubwordIndex,
    vectors: np.ndarray,
    out: np.ndarray,
    workers: int | None,
    penalty: float = SUBWORD_RIDGE_PENALTY,
    iteration_count: int = 10,
) -> None:
    """Write S to `out`. Word tokens get zeros, because they would fit their words and leave nothing to the subwords."""
    design = filter_entries(index, (index.tags != WORD_TAG) & (index.weights > 0))
    squared_sums = np.bincount(design.rows, np.square(design.weights), len(out))
    is_used = squared_sums > 0
    out[~is_used] = 0
    if not is_used.any():
        return
    design = design._replace(rows=(is_used.cumsum(dtype=np.int32) - 1)[design.rows])
    # Scaling by the mean squared weight makes the unit of the penalty one word.
    penalty *= float(squared_sums.sum()) / len(design.rows)
    preconditioner = (1 / (squared_sums[is_used] + penalty)).astype(np.float32)

    def fit_block(start: int) -> None:
        targets, state = vectors[:, start : start + WIDTH], allocate_state(len(preconditioner))
        initialize_residual(design, copy_padded(targets, len(targets)), state.residual)
        for _ in range(iteration_count):
            run_iteration(design, preconditioner, penalty, state)
        out[is_used, start : start + WIDTH] = state.solution[:, : targets.shape[1]]
        progress.update(targets.shape[1])

    with create_progress_bar("fitting pieces", vectors.shape[1], " dimensions") as progress:
        map_in_threads(fit_block, range(0, vectors.shape[1], WIDTH), workers)
