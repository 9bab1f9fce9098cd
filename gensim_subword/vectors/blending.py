"""The equations of fusion, on arrays. Each word has a unit vector `o` from the corpus and `t` from a pretrained model.

An orthogonal Procrustes rotation Q predicts each from the other, and fills in what a source does not know:

    t' = unit(r t + (1 - r) unit(o Q))            r: the pretrained model's reliability for the word
    o' = unit(q o + (1 - q) r unit(t Q^T))        q: the corpus's reliability for the word
    fused = [sqrt(1 - w) o', sqrt(w) t'], projected on its principal axes

A cosine of fused vectors is thus 1 - w times that of o', plus w times that of t'. Unlike a regression, Q preserves
cosines, so words that the pretrained model does not know keep the corpus's geometry whatever `w` is.

With a given `w`, q is 1 for the corpus's words, and r is 1 / (token count). Otherwise `t` is centered, q grows with the
word's count, r falls for a frequent word on which the sources disagree, and `w` is estimated.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gensim_subword import config
from gensim_subword._util.arrays import compute_offsets, normalize_rows
from gensim_subword._util.progress import logger
from gensim_subword._util.threads import WORDS_PER_BATCH, map_batches
from gensim_subword.vectors.transforms import compute_top_eigenvectors, solve_procrustes

_MAX_SAMPLE_SIZE = 20_000
"""The rotation and the principal axes are fitted to this many of the most frequent words."""
_MAX_SIGNAL_WORDS = 1000


class FusionInputs(NamedTuple):
    """A row for each word. The vectors have unit length, or are zeros if the source has none."""

    spellings: np.ndarray
    own: np.ndarray
    counts: np.ndarray
    """0 for a word that only the pretrained model lists. Its row of `own` is an out-of-vocabulary vector."""
    external: np.ndarray
    token_counts: np.ndarray

    def take(self, words: np.ndarray | slice) -> "FusionInputs":
        return FusionInputs(*(column[words] for column in self))

    def compute_token_reliability(self) -> np.ndarray:
        return (self.external.any(axis=1) / np.maximum(self.token_counts, 1)).astype(np.float32)

    def compute_fit_weights(self) -> np.ndarray:
        """Return each word's weight in a fit, which is near 1 if both sources know it well."""
        return _saturate_counts(self.counts, config.FUSION_FIT_HALF_COUNT) * self.compute_token_reliability() ** 2

    def subtract_mean(self, mean: np.ndarray) -> "FusionInputs":
        """Subtract `mean` from the nonzero rows of `external`, and normalize them."""
        return self._replace(external=normalize_rows(self.external - mean * self.external.any(axis=1, keepdims=True)))


def _saturate_counts(counts: np.ndarray, half_count: float) -> np.ndarray:
    return (counts / (counts + half_count)).astype(np.float32)


def _find_unrelated_spellings(words: list[str]) -> np.ndarray:
    """Return a mask of the pairs of `words` that share no character bigram."""
    bigram_ids: dict[str, int] = {}
    bigrams = [[word[start : start + 2] for start in range(max(len(word) - 1, 1))] for word in map(str.lower, words)]
    columns = [bigram_ids.setdefault(bigram, len(bigram_ids)) for row in bigrams for bigram in row]
    incidence = sparse.csr_array((np.ones(len(columns)), columns, compute_offsets(list(map(len, bigrams)))))
    return (incidence @ incidence.T).toarray() == 0


def _measure_signal_ratio(sample: FusionInputs, corpus_size: int) -> float:
    """Measure how well the pretrained model knows the words `sample`: about 1 in its language, and 0.2 in another.

    Each word is paired with its nearest neighbor in the corpus. The signal is 2 AUC - 1, where AUC is the probability
    that the pretrained model prefers that neighbor to a random word. Only unrelated spellings count, because subword
    models agree on similar spellings in any language. The result is the signal divided by its expected value.
    """
    known = sample.take(sample.external.any(axis=1))
    if not len(known.own):
        return 0.0
    is_candidate = _find_unrelated_spellings(known.spellings.tolist())
    neighbors = np.where(is_candidate, known.own @ known.own.T, -np.inf).argmax(axis=1, keepdims=True)
    cosines = known.external @ known.external.T
    preferences = np.sign(np.take_along_axis(cosines, neighbors, axis=1) - cosines)
    signal_sum = (preferences * is_candidate).sum(axis=1) @ (1 / np.maximum(is_candidate.sum(axis=1), 1))
    # A small corpus has noisy neighbors, and so a weak signal with any model. The prior then gives a ratio near 1.
    expected = config.FUSION_MAX_SIGNAL * math.sqrt(corpus_size / (corpus_size + config.FUSION_SIGNAL_HALF_TOKENS))
    prior = config.FUSION_SIGNAL_PRIOR_WORDS
    ratio = (expected * signal_sum + prior) / (expected**2 * len(known.own) + prior)
    return float(ratio) * len(known.own) / len(sample.own)


def _estimate_weight(sample: FusionInputs, corpus_size: int, relevance: float) -> float:
    """Return `w`. Its odds grow with the fraction of words that the model keeps whole, and fall with `corpus_size`."""
    word_weights = _saturate_counts(sample.counts, config.FUSION_FIT_HALF_COUNT)
    whole_fraction = float(np.average(sample.token_counts == 1, weights=word_weights))
    coverage = float(np.interp(whole_fraction, config.FUSION_WHOLE_FRACTIONS, (config.FUSION_MIN_COVERAGE, 1)))
    odds = relevance * coverage * math.sqrt(config.FUSION_BALANCED_TOKENS / corpus_size)
    weight = min(odds / (1 + odds), config.FUSION_MAX_WEIGHT)
    logger.info("fusing with the weight %.2f", weight)
    if relevance < config.FUSION_WARNING_RELEVANCE:
        logger.warning("the pretrained model gets the weight %.2f: it may be for another language", weight)
    return weight


class _SenseDetector:
    """Finds the words whose sense in the corpus is not the pretrained model's.

    A word's agreement is the cosine of `t` and its leave-one-out prediction by ridge regression from `o`. Without
    leaving the word out, the regression would learn the very conflicts of a small vocabulary.
    """

    def __init__(self, sample: FusionInputs, signal_ratio: float) -> None:
        weights, size = sample.compute_fit_weights(), sample.own.shape[1]
        weighted = sample.own.T * weights
        penalty = config.FUSION_RIDGE_PENALTY * max(weights.sum() / size, 1)
        self._inverse_gram = np.linalg.inv(weighted @ sample.own + penalty * np.eye(size)).astype(np.float32)
        self._regression = self._inverse_gram @ (weighted @ sample.external)
        mean_agreement = weights @ self._compute_agreement(sample) / (weights.sum() or 1)
        # A specialized corpus has a low mean because many senses differ, and its signal ratio is low in proportion.
        self._expected_agreement = max(mean_agreement, 1e-6) / np.clip(signal_ratio, 0.5, 1)

    def _compute_agreement(self, inputs: FusionInputs) -> np.ndarray:
        leverages = inputs.compute_fit_weights() * np.einsum("ij,ij->i", inputs.own @ self._inverse_gram, inputs.own)
        predicted = inputs.own @ self._regression - leverages[:, np.newaxis] * inputs.external
        return np.einsum("ij,ij->i", normalize_rows(predicted), inputs.external)

    def compute_conflicts(self, inputs: FusionInputs) -> np.ndarray:
        """Return a score from 0 to 1 for each word. It is low for a rare word, whose corpus vector may be noise."""
        relative_agreement = self._compute_agreement(inputs) / self._expected_agreement
        conflicts = np.interp(relative_agreement, config.FUSION_CONFLICT_AGREEMENTS, (1, 0))
        return conflicts * _saturate_counts(inputs.counts, config.FUSION_SENSE_HALF_COUNT)


class _Blender:
    """The rotation and weights, fitted to `sample`: the corpus's words in order of descending frequency."""

    def __init__(self, sample: FusionInputs, corpus_size: int, weight: float | None) -> None:
        fit_weights = sample.compute_fit_weights()
        if weight and not fit_weights.any():
            raise ValueError(f"weight={weight}, but the pretrained model knows none of the frequent words")
        fit_weights /= fit_weights.sum() or 1
        self._mean = fit_weights @ sample.external if weight is None else np.zeros_like(sample.external[0])
        sample = sample.subtract_mean(self._mean)
        self._rotation = solve_procrustes((sample.own.T * fit_weights) @ sample.external)
        self._relevance = 1.0
        self._sense_detector = None
        if weight is None:
            signal_ratio = _measure_signal_ratio(sample.take(slice(_MAX_SIGNAL_WORDS)), corpus_size)
            self._relevance = float(np.interp(signal_ratio, config.FUSION_RELEVANCE_RATIOS, (0, 1)))
            self._sense_detector = _SenseDetector(sample, signal_ratio)
            weight = _estimate_weight(sample, corpus_size, self._relevance)
        self._own_scale, self._external_scale = math.sqrt(1 - weight), math.sqrt(weight)
        identity = np.eye(len(self._rotation), dtype=np.float32)
        predicted_scale = config.FUSION_PREDICTED_SUBWORD_SCALE * self._external_scale
        self.own_map = np.hstack([self._own_scale * identity, predicted_scale * self._rotation])
        """The linear counterpart of `concatenate`, for subword rows."""

    def _compute_reliabilities(self, inputs: FusionInputs) -> tuple[np.ndarray, np.ndarray]:
        """Return q and r as columns."""
        own = _saturate_counts(inputs.counts + config.FUSION_SUBWORD_COUNT, config.FUSION_OWN_HALF_COUNT)
        external = inputs.compute_token_reliability()
        if self._sense_detector:
            external *= 1 - self._sense_detector.compute_conflicts(inputs)
        else:
            own[inputs.counts > 0] = 1
        own = (1 - self._relevance * (1 - own)) * inputs.own.any(axis=1)
        return own[:, np.newaxis], external[:, np.newaxis]

    def concatenate(self, inputs: FusionInputs) -> np.ndarray:
        """Return [sqrt(1 - w) o', sqrt(w) t'] for each word."""
        inputs = inputs.subtract_mean(self._mean)
        predicted_external = normalize_rows(inputs.own @ self._rotation)
        predicted_own = normalize_rows(inputs.external @ self._rotation.T)
        q, r = self._compute_reliabilities(inputs)
        own = normalize_rows(q * inputs.own + (1 - q) * r * predicted_own)
        external = normalize_rows(r * inputs.external + (1 - r) * predicted_external)
        return np.hstack([self._own_scale * own, self._external_scale * external])


def blend_vectors(inputs: FusionInputs, weight: float | None, vector_size: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the fused vectors, of at most unit length, and the linear map from the corpus's space into theirs."""
    own_size, external_size = inputs.own.shape[1], inputs.external.shape[1]
    vector_size = vector_size or max(own_size, external_size)
    if vector_size > own_size + external_size:
        raise ValueError(
            f"vector_size must be at most {own_size + external_size}, the sum of the sizes of these vectors "
            f"({own_size}) and the pretrained ones ({external_size}); got {vector_size}"
        )
    order = np.argsort(-inputs.counts, kind="stable")[:_MAX_SAMPLE_SIZE]
    sample = inputs.take(order)
    blender = _Blender(sample.take(slice(np.count_nonzero(sample.counts))), int(inputs.counts.sum()), weight)
    # The rows of `own_map` keep the directions of the subwords, even if the vocabulary is too small to span them.
    rows = np.vstack([blender.concatenate(sample), blender.own_map])
    axes = compute_top_eigenvectors(rows.T @ rows, vector_size).astype(np.float32)
    vectors = np.empty((len(inputs.own), vector_size), np.float32)

    def blend_batch(batch: slice) -> None:
        np.matmul(blender.concatenate(inputs.take(batch)), axes, out=vectors[batch])

    map_batches(blend_batch, len(vectors), WORDS_PER_BATCH, workers=None)
    return vectors, (blender.own_map @ axes).astype(np.float32)
