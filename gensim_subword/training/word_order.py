"""Builds the kernel's context window: a weight for each offset from the center word, and the word-order factors.

gensim draws a window size from 1 to `window` for each token, which covers the offset d with the probability
(window + 1 - |d|) / window. The kernel uses that probability as a weight instead.

With `refine`, scores depend on word order through up to two leading blocks of dimensions. The first is multiplied by a
factor proportional to sign(d) / sqrt(|d|), and the second by one proportional to 1 / |d|. Skip-gram also gives a small
weight to far contexts, which lie just outside the window. They carry topic but no syntax, so both factors are 0.
"""

import numpy as np

from gensim_subword.config import (
    MIN_WINDOW_FOR_FAR_CONTEXTS,
    WORD_ORDER_MIN_VECTOR_SIZES,
    RefinementConfig,
    TrainingSettings,
)
from gensim_subword.kernels.objective import MINIBATCH_SIZE, RANDOM_OFFSETS
from gensim_subword.kernels.simd import WIDTH
from gensim_subword.kernels.windows import ContextWindow


def compute_block_size(vector_size: int) -> int:
    """Return the number of dimensions in a word-order block: one SIMD vector per 100 dimensions."""
    return WIDTH * max(1, round(vector_size / 100))


def _count_blocks(refinement: RefinementConfig | None, vector_size: int) -> int:
    if not refinement or not refinement.word_order:
        return 0
    return sum(vector_size >= minimum for minimum in WORD_ORDER_MIN_VECTOR_SIZES)


def get_word_order_mask(refinement: RefinementConfig | None, vector_size: int) -> np.ndarray:
    """Return a mask of the dimensions that have word-order factors."""
    return np.arange(vector_size) < _count_blocks(refinement, vector_size) * compute_block_size(vector_size)


def expand_block_factors(factors: np.ndarray, vector_size: int) -> np.ndarray:
    """Expand one row of factors per block to one per dimension. Dimensions outside the blocks get ones."""
    expanded = np.repeat(factors, compute_block_size(vector_size), axis=0)
    return np.pad(expanded, ((0, vector_size - len(expanded)), (0, 0)), constant_values=1)


def compute_mean_factors(
    settings: TrainingSettings, refinement: RefinementConfig | None, vector_size: int
) -> np.ndarray:
    """Return each dimension's expected factor for a context word whose offset is unknown."""
    factors = make_window(settings, refinement, vector_size, min(int(settings.window), RANDOM_OFFSETS) + 1).factors
    return expand_block_factors(factors[:, -RANDOM_OFFSETS:], vector_size).mean(axis=1)


def compute_expected_weights(weights: np.ndarray, batch_size: int) -> np.ndarray:
    """Scale each offset's weight by the probability that it lies in the window of a center word of the minibatch."""
    beyond_radius = np.abs(np.arange(weights.size) - weights.size // 2) - (weights.size // 2 - MINIBATCH_SIZE)
    return weights.ravel() * np.clip(1 - beyond_radius / batch_size, 0, 1)


def make_window(
    settings: TrainingSettings,
    refinement: RefinementConfig | None,
    vector_size: int,
    longest_sentence: int,
    batch_size: int = MINIBATCH_SIZE,
) -> ContextWindow:
    """Return the window for minibatches of `batch_size` center words. It is no wider than `longest_sentence`."""
    window = int(settings.window)
    radius = max(1, min(window, longest_sentence - 1))
    offsets = -np.arange(-radius - MINIBATCH_SIZE, radius + MINIBATCH_SIZE + 1)
    near_weights = (window + 1.0 - np.abs(offsets)) / window if settings.shrink_windows else 1.0
    far_weight = refinement.far_weight if refinement and settings.sg and radius >= MIN_WINDOW_FOR_FAR_CONTEXTS else 0
    weights = np.where(np.abs(offsets) <= radius, near_weights, far_weight) * (offsets != 0)

    # A negative sample has no offset, so it takes one of RANDOM_OFFSETS that are appended to the real ones. Shuffled,
    # evenly spaced quantiles match the window's distribution more closely than random draws would.
    cumulative = compute_expected_weights(weights, batch_size).cumsum()
    quantiles = np.random.default_rng(0).permutation(np.arange(RANDOM_OFFSETS) + 0.5) / RANDOM_OFFSETS
    sampled = np.searchsorted(cumulative / cumulative[-1], np.resize(quantiles, RANDOM_OFFSETS + MINIBATCH_SIZE))
    offsets = np.append(np.where(offsets, offsets, 1), offsets[sampled])

    distances = np.abs(offsets)
    factors = np.array([np.sign(offsets) / np.sqrt(distances), 1 / distances]) * (distances <= radius)
    block_count = 0 if settings.hs else _count_blocks(refinement, vector_size)
    factors = (refinement.word_order if refinement else 0) * factors[:block_count]
    step_function = np.repeat(np.array([[0, 1]], np.float32), MINIBATCH_SIZE, axis=1)
    return ContextWindow(
        radius, float(far_weight), weights[np.newaxis].astype(np.float32), factors.astype(np.float32), step_function
    )
