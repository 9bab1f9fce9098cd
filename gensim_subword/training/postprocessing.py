"""Post-processing for `refine=True`: pure functions from the trained parameters to the final word vectors.

With x a word's composed vector and c its context (output) vector, the steps are:

    retrofitting     x' = x + s * sum_j p_j (x_j - x) / (1 + sum_j p_j), over the word's spelling neighbors j
    context mixing   x'' = x' + c M
    whitening        v = x'' W

`fit_postprocessing` estimates p, s, M and W on the whole vocabulary, and `postprocess_vectors` applies them. A small
update reuses the existing estimates. Arguments named `words` are arrays of vocabulary indices.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from gensim_subword import config
from gensim_subword._util.arrays import compute_row_norms, normalize_rows
from gensim_subword._util.threads import map_batches
from gensim_subword.config import RETROFIT_NEIGHBOR_COUNT, RefinementConfig
from gensim_subword.kernels.strings import MISSING
from gensim_subword.training.parameters import CONTEXTS, NODES, ModelParameters, gather_rows
from gensim_subword.training.word_order import get_word_order_mask

_SAMPLE_FREQUENT_WORDS = 2000
_SAMPLE_OTHER_WORDS = 8000
"""M and W are fitted on the most frequent words, and on an evenly spaced sample of at least this many others."""
_RETROFIT_BATCH_WORDS = 2048
"""Smaller than WORDS_PER_BATCH, because each word gathers the vectors of all its neighbors."""
_SAVED_KEYS = {
    "borrowed": "subword_mixing_weight",
    "relatives": "neighbor_indices",
    "pulls": "retrofit_weights",
    "pull_shares": "retrofit_scales",
    "mixing": "mixing",
    "whitening": "whitening",
    "piece_map": "piece_map",
}


@dataclass(frozen=True)
class PostprocessingParameters:
    """The fitted p, s, M and W. Words that were added after the fit have no rows in the per-word arrays."""

    subword_mixing_weight: float
    """Weight at which subwords are added to a word that trained only its word token."""
    neighbor_indices: np.ndarray
    """Vocabulary indices of each word's spelling neighbors, padded with MISSING."""
    retrofit_weights: np.ndarray
    """p, with the shape of `neighbor_indices`."""
    retrofit_scales: np.ndarray
    """s, one per dimension."""
    mixing: np.ndarray
    """M."""
    whitening: np.ndarray
    """W."""
    piece_map: np.ndarray
    """The matrix that maps subword vectors to the post-processed space."""

    @classmethod
    def create_identity(cls, vector_size: int) -> Self:
        """Return parameters that leave every vector unchanged."""
        identity = np.eye(vector_size, dtype=np.float32)
        return cls(
            subword_mixing_weight=0.0,
            neighbor_indices=np.zeros((0, RETROFIT_NEIGHBOR_COUNT), np.int32),
            retrofit_weights=np.zeros((0, RETROFIT_NEIGHBOR_COUNT), np.float32),
            retrofit_scales=np.ones(vector_size, np.float32),
            mixing=np.zeros_like(identity),
            whitening=identity,
            piece_map=identity,
        )

    def with_word_order(self, sources: np.ndarray, old_word_count: int) -> Self:
        """Return a copy for a vocabulary whose word `i` had the index `sources[i]`, or `old_word_count` if new."""
        new_indices = np.full(old_word_count + 2, MISSING, np.int32)  # The last entry maps MISSING, which is -1.
        new_indices[sources] = np.arange(len(sources))
        return replace(
            self,
            neighbor_indices=new_indices[gather_rows(self.neighbor_indices, sources, MISSING)],
            retrofit_weights=gather_rows(self.retrofit_weights, sources),
        )

    def to_state(self) -> dict[str, Any]:
        return {key: getattr(self, name) for key, name in _SAVED_KEYS.items()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**{name: state[key] for key, name in _SAVED_KEYS.items()})


def compute_retrofit_weights(
    vectors: np.ndarray,
    norms: np.ndarray,
    words: np.ndarray,
    neighbors: np.ndarray,
    overlaps: np.ndarray,
    max_weight: float,
) -> np.ndarray:
    """Return p = max_weight * e / (RETROFIT_SMOOTHING + sum(e)), with the scores e = (overlap * max(cosine, 0))^2.

    A word therefore moves only toward the spelling neighbors that it already resembles. `norms` are those of `vectors`.
    """
    word_vectors, products = vectors[words], np.zeros_like(overlaps)
    for column in range(neighbors.shape[1]):  # One column at a time fits the CPU's cache.
        rows = np.flatnonzero(neighbors[:, column] != MISSING)
        products[rows, column] = np.vecdot(vectors.take(neighbors[rows, column], axis=0), word_vectors[rows])
    norm_products = norms[words, np.newaxis] * norms[neighbors]
    cosines = products / np.where(norm_products, norm_products, 1)
    scores = (overlaps * np.maximum(cosines, 0)) ** 2
    return max_weight * scores / (scores.sum(axis=1, keepdims=True) + config.RETROFIT_SMOOTHING)


def retrofit_vectors(
    vectors: np.ndarray, words: np.ndarray, neighbors: np.ndarray, weights: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Return x' for p = `weights` and s = `scales`. `words` and `neighbors` are row indices of `vectors`."""
    weights = weights * (neighbors != MISSING)
    total = weights.sum(axis=1, keepdims=True)
    coefficients = np.hstack([-total, weights]) / (1 + total)
    columns = np.column_stack([words, np.maximum(neighbors, 0)])
    offsets = np.arange(0, coefficients.size + 1, coefficients.shape[1])
    matrix = sparse.csr_array((coefficients.ravel(), columns.ravel(), offsets), (len(words), len(vectors)))
    matrix.eliminate_zeros()
    return vectors[words] + scales * (matrix @ vectors)


def fit_mixing_matrix(vectors: np.ndarray, contexts: np.ndarray, weight: float, rotate: bool = True) -> np.ndarray:
    """Return M, which projects out the mean of `contexts` and scales them to `weight` times the centered `vectors`.

    Training with word order leaves the two spaces misaligned, so `rotate` also aligns them (orthogonal Procrustes).
    """
    mean = contexts.mean(axis=0, dtype=np.float64)
    projection = np.eye(len(mean)) - np.outer(mean, mean) / (mean @ mean or 1)
    context_norm = np.linalg.norm(contexts @ projection.astype(np.float32))
    if not context_norm:
        return np.zeros(projection.shape, np.float32)
    centered = vectors - vectors.mean(axis=0)
    if rotate:
        left, _, right = np.linalg.svd(projection @ (contexts.T @ centered))
        projection = projection @ left @ right
    return (weight * np.linalg.norm(centered) / context_norm * projection).astype(np.float32)


def _compute_principal_axes(vectors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run a weighted, uncentered PCA of the unit vectors. Return the ascending moment fractions and their axes."""
    units = normalize_rows(vectors).astype(np.float64)
    moments, axes = np.linalg.eigh((units.T * weights) @ units)
    return moments / (moments.sum() or 1), axes


def fit_whitening_matrix(vectors: np.ndarray, weights: np.ndarray, exponent: float) -> np.ndarray:
    """Return the matrix that scales each principal axis by its relative second moment to the power `-exponent`."""
    fractions, axes = _compute_principal_axes(vectors, weights)
    scales = np.maximum(fractions * len(fractions), config.MIN_WHITENING_MOMENT) ** -exponent
    return (axes * scales @ axes.T).astype(np.float32)


def fit_spreading_matrix(vectors: np.ndarray) -> np.ndarray:
    """Return the matrix that shrinks the first principal axis to MAX_FIRST_AXIS_FRACTION of the second moment.

    On a small corpus, training moves all vectors in one direction, and only their small differences are informative.
    """
    fractions, axes = _compute_principal_axes(vectors, np.ones(len(vectors)))
    max_fraction = max(config.MAX_FIRST_AXIS_FRACTION, 2 / len(fractions))
    if fractions[-1] <= max_fraction:
        return np.eye(len(fractions), dtype=np.float32)
    scales = np.full(len(fractions), np.sqrt((1 - max_fraction) / max(1 - fractions[-1], 1e-6)))
    scales[-1] = np.sqrt(max_fraction / fractions[-1])
    return (axes * scales @ axes.T).astype(np.float32)


def fit_alignment_matrix(vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the rotation (orthogonal Procrustes) and uniform scaling that map `vectors` closest to `targets`."""
    covariance = normalize_rows(vectors).T.astype(np.float64) @ normalize_rows(targets)
    left, _, right = np.linalg.svd(covariance + 1e-3 * np.eye(len(covariance)))  # Leaves unused axes in place.
    norm, target_norm = compute_row_norms(vectors).sum(), compute_row_norms(targets).sum()
    return (left @ right * (target_norm / norm if norm and target_norm else 1)).astype(np.float32)


def _get_context_vectors(parameters: ModelParameters, words: np.ndarray) -> np.ndarray:
    if CONTEXTS not in parameters.outputs:
        return np.zeros((len(words), parameters.vector_size), np.float32)
    return parameters.outputs[CONTEXTS][words, : parameters.vector_size]


def compute_subword_mixing_weight(parameters: ModelParameters, counts: np.ndarray) -> float:
    """Return the weight of a frequent word's subwords. It decreases if under half of the tokens trained subwords."""
    subword_counts = counts * ~parameters.skips_subwords
    reliability = min(2 * float(subword_counts.sum() / max(counts.sum(), 1)), 1)
    if parameters.subwords.composer.has_attention and reliability:
        mean_row_count = np.average(np.diff(parameters.subwords.subword_index.offsets), weights=subword_counts)
        return config.MAX_SUBWORD_MIXING_WEIGHT_WITH_ATTENTION * reliability / max(float(mean_row_count), 1)
    return config.MAX_SUBWORD_MIXING_WEIGHT * reliability


def adapt_to_corpus_size(refinement: RefinementConfig, token_count: int, has_tree: bool = False) -> RefinementConfig:
    """Retrofit a small corpus's vectors more, which averages out their noise, and whiten less, which amplifies it."""
    retrofit_factor, whitening_factor = (
        min(max((low_noise_tokens / max(token_count, 1)) ** exponent, 1), max_factor)
        for low_noise_tokens, exponent, max_factor in (config.RETROFIT_NOISE_RULE, config.WHITENING_NOISE_RULE)
    )
    if has_tree:  # With hierarchical softmax, more retrofitting makes a tiny corpus's neighbors worse.
        retrofit_factor = 1
    return replace(
        refinement,
        retrofit_weight=refinement.retrofit_weight * retrofit_factor,
        whitening_exponent=refinement.whitening_exponent / whitening_factor,
    )


def _sample_words(words: np.ndarray, counts: np.ndarray, vector_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the words on which M and W are fitted, and their weights for whitening."""
    frequent, others = np.split(words[np.argsort(-counts[words], kind="stable")], [_SAMPLE_FREQUENT_WORDS])
    stride = len(others) // max(_SAMPLE_OTHER_WORDS, config.MIN_WORDS_PER_DIMENSION * vector_size) or 1
    sample = np.append(frequent, others[::stride])
    weights = np.maximum(counts[sample], 1) ** config.WHITENING_COUNT_EXPONENT
    weights[len(frequent) :] *= stride
    return sample, weights


def fit_postprocessing(
    parameters: ModelParameters,
    refinement: RefinementConfig,
    counts: np.ndarray,
    composed: np.ndarray,
    neighbors: np.ndarray,
    overlaps: np.ndarray,
    workers: int,
) -> PostprocessingParameters:
    """Fit p, s, M and W, skipping the steps for which the vocabulary is too small.

    `composed` is x for the whole vocabulary. `neighbors` holds each word's spelling neighbors, and `overlaps` the
    fraction of characters that it shares with each.
    """
    vector_size, words = parameters.vector_size, np.flatnonzero(parameters.has_rows)
    fitted = PostprocessingParameters.create_identity(vector_size)
    fitted = replace(fitted, subword_mixing_weight=compute_subword_mixing_weight(parameters, counts))
    if len(words) < config.MIN_POSTPROCESSING_WORDS or vector_size == 1:
        return fitted
    refinement = adapt_to_corpus_size(refinement, int(counts.sum()), has_tree=NODES in parameters.outputs)
    is_assigned = parameters.has_residuals(words)  # A few such vectors may be outliers, which would distort M and W.
    sample, sample_weights = _sample_words(
        words[~is_assigned] if is_assigned.mean() < 0.5 else words, counts, vector_size
    )
    is_ordered = get_word_order_mask(refinement, vector_size)
    vectors = composed[sample]
    if len(words) >= config.MIN_WORDS_PER_DIMENSION * vector_size:
        weights, norms = np.empty_like(overlaps), compute_row_norms(composed)

        def compute_batch_weights(batch: slice) -> None:
            indices = np.arange(batch.start, batch.stop)
            weights[batch] = compute_retrofit_weights(
                composed, norms, indices, neighbors[batch], overlaps[batch], refinement.retrofit_weight
            )

        map_batches(compute_batch_weights, len(composed), _RETROFIT_BATCH_WORDS, workers)
        scales = np.where(is_ordered, config.WORD_ORDER_RETROFIT_SCALE, 1).astype(np.float32)
        vectors = retrofit_vectors(composed, sample, neighbors[sample], weights[sample], scales)
        contexts = _get_context_vectors(parameters, sample)
        mixing = fit_mixing_matrix(vectors, contexts, refinement.context_weight, rotate=bool(refinement.word_order))
        vectors += contexts @ mixing
        fitted = replace(
            fitted,
            neighbor_indices=neighbors,
            retrofit_weights=weights,
            retrofit_scales=scales,
            mixing=mixing,
            whitening=fit_whitening_matrix(vectors, sample_weights, refinement.whitening_exponent),
        )
    whitening = fitted.whitening @ fit_spreading_matrix(vectors @ fitted.whitening)
    if parameters.subwords.composer.parameters.multiplies_positions:
        return replace(fitted, whitening=whitening)  # A linear map does not distribute over an elementwise product.
    subword_scales = np.where(is_ordered, config.WORD_ORDER_SUBWORD_SCALE, 1).astype(np.float32)
    return replace(fitted, whitening=whitening, piece_map=subword_scales[:, np.newaxis] * whitening)


def postprocess_vectors(
    parameters: ModelParameters,
    fitted: PostprocessingParameters,
    words: np.ndarray,
    workers: int,
    composed: np.ndarray | None = None,
) -> np.ndarray:
    """Return v for `words`. Without `composed`, x for the whole vocabulary, only the required words are composed."""
    neighbors = gather_rows(fitted.neighbor_indices, words, MISSING)
    weights = gather_rows(fitted.retrofit_weights, words)
    rows = words
    if composed is None:
        required = np.union1d(words, neighbors[neighbors != MISSING])
        composed = parameters.compose_vectors(required, fitted.subword_mixing_weight, workers)
        rows = required.searchsorted(words)
        neighbors = np.where(neighbors == MISSING, MISSING, required.searchsorted(neighbors))
    vectors = np.empty((len(words), parameters.vector_size), np.float32)

    def process_batch(batch: slice) -> None:
        # User-assigned vectors are not retrofitted, so that `invert_postprocessing` is exact for them.
        batch_weights = weights[batch] * ~parameters.has_residuals(words[batch])[:, np.newaxis]
        mixed = retrofit_vectors(composed, rows[batch], neighbors[batch], batch_weights, fitted.retrofit_scales)
        mixed += _get_context_vectors(parameters, words[batch]) @ fitted.mixing
        np.matmul(mixed, fitted.whitening, out=vectors[batch])

    map_batches(process_batch, len(words), _RETROFIT_BATCH_WORDS, workers)
    return vectors


def invert_postprocessing(
    parameters: ModelParameters, fitted: PostprocessingParameters, words: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """Return the x that post-processes to the user-assigned `vectors` of `words`."""
    unwhitened = np.linalg.solve(fitted.whitening.T.astype(np.float64), vectors.T).T
    return (unwhitened - _get_context_vectors(parameters, words) @ fitted.mixing).astype(np.float32)
