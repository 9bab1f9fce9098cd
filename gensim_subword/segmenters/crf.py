"""Train the semi-Markov CRF of Cotterell, Müller, Fraser and Schütze (2015) with L-BFGS.

`kernels.crf.semi_markov` defines the terms site and path.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import optimize, sparse

from gensim_subword._util.strings import encode_code_points
from gensim_subword.kernels.crf.features import FeatureResources, allocate_features, extract_features
from gensim_subword.kernels.crf.semi_markov import EDGE, LABEL_COUNT, compute_marginals, count_sites, get_sites
from gensim_subword.kernels.crf.tagger import CRFWeights
from gensim_subword.kernels.trie import build_key_index

Path = Sequence[tuple[int, int]]
"""The length and the label of each morph of a word."""

TRANSITION_SHAPE = (LABEL_COUNT + 1, LABEL_COUNT + 1)
_TRANSITION_COUNT = (LABEL_COUNT + 1) ** 2

# All three were chosen by cross-validation.
_L2_PENALTY = 2.0
_MAX_ITERATIONS = 80
# The Viterbi path has fewer boundaries than the CRF's expectation; this bias balances precision and recall.
_BOUNDARY_BONUS = 0.8


class Objective:
    """The L2-regularized negative log-likelihood of words, each of which may have several correct paths.

    The parameters are the weights of the features, by label, followed by the transitions.
    """

    def __init__(self, paths_by_word: Mapping[str, Sequence[Path]], resources: FeatureResources) -> None:
        characters, self._lengths = encode_code_points(list(paths_by_word))
        first_sites = np.cumsum([0, *map(count_sites, self._lengths)])
        self._path_incidence = _build_path_incidence(list(paths_by_word.values()), first_sites)
        self._path_counts = np.array([len(paths) for paths in paths_by_word.values()])

        sites, keys, values = _extract_all_features(characters, self._lengths, first_sites, resources)
        # Keep only features that occur on a correct path. Most others occur once, and would only slow training.
        is_correct = np.zeros(first_sites[-1], bool)
        path_columns = self._path_incidence.indices
        is_correct[path_columns[path_columns < first_sites[-1] * LABEL_COUNT] // LABEL_COUNT] = True
        self.keys = np.unique(keys[is_correct[sites]])
        columns = np.searchsorted(self.keys[:-1], keys)
        is_kept = self.keys[columns] == keys
        entries = values[is_kept].astype(np.float64), (sites[is_kept], columns[is_kept])
        self._features = sparse.csr_array(entries, shape=(first_sites[-1], len(self.keys)))
        self.size = len(self.keys) * LABEL_COUNT + _TRANSITION_COUNT

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss and its gradient."""
        weights, transitions = _unpack_parameters(parameters)
        scores = self._features @ weights
        log_partition, site_counts, transition_counts = compute_marginals(self._lengths, scores, transitions)

        path_scores = self._path_incidence @ _pack_parameters(scores, transitions)
        log_correct = np.logaddexp.reduceat(path_scores, self._path_counts.cumsum() - self._path_counts)
        path_posteriors = np.exp(path_scores - log_correct.repeat(self._path_counts))
        count_difference = _pack_parameters(site_counts, transition_counts) - self._path_incidence.T @ path_posteriors
        site_gradient, transition_gradient = _unpack_parameters(count_difference)

        loss = log_partition - log_correct.sum() + _L2_PENALTY / 2 * np.square(parameters).sum()
        gradient = _pack_parameters(self._features.T @ site_gradient, transition_gradient)
        return loss, gradient + _L2_PENALTY * parameters


def train_crf(paths_by_word: Mapping[str, Sequence[Path]], resources: FeatureResources) -> CRFWeights:
    objective = Objective(paths_by_word, resources)
    options = {"maxiter": _MAX_ITERATIONS, "maxcor": 6}
    result = optimize.minimize(objective, np.zeros(objective.size), jac=True, method="L-BFGS-B", options=options)
    weights, transitions = _unpack_parameters(result.x)
    transitions[:LABEL_COUNT, :LABEL_COUNT] += _BOUNDARY_BONUS
    return index_weights(objective.keys, weights, transitions)


def index_weights(keys: np.ndarray, weights: np.ndarray, transitions: np.ndarray) -> CRFWeights:
    """Validate the arrays of a trained CRF, and copy them into the hash-indexed form used for decoding."""
    if np.ndim(keys) != 1 or np.shape(weights) != (len(keys), LABEL_COUNT) or np.shape(transitions) != TRANSITION_SHAPE:
        shapes = np.shape(keys), np.shape(weights), np.shape(transitions)
        raise ValueError(f"the CRF's keys, weights and transitions have inconsistent shapes: {shapes}")
    if not (np.isfinite(weights).all() and np.isfinite(transitions).all()):
        raise ValueError("the CRF's weights and transitions must be finite")
    return CRFWeights(
        build_key_index(np.insert(np.asarray(keys, np.int64), 0, 0), 8),
        np.insert(np.ascontiguousarray(weights, np.float32), 0, 0, axis=0),
        np.array(transitions, np.float64, order="C"),
    )


def _pack_parameters(by_label: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    return np.concatenate([by_label.ravel(), transitions.ravel()])


def _unpack_parameters(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return packed[:-_TRANSITION_COUNT].reshape(-1, LABEL_COUNT), packed[-_TRANSITION_COUNT:].reshape(TRANSITION_SHAPE)


def _extract_all_features(
    characters: np.ndarray, lengths: np.ndarray, first_sites: np.ndarray, resources: FeatureResources
) -> tuple[np.ndarray, ...]:
    """Return the site, key and value of each feature of each word."""
    features = allocate_features(lengths.max())
    word_features = []
    for word, first_site in zip(np.split(characters, lengths.cumsum()[:-1]), first_sites, strict=False):
        count = extract_features(word, resources, features)
        sites = features.sites[:count] + first_site
        word_features.append((sites, features.keys[:count].copy(), features.values[:count].copy()))
    return tuple(map(np.concatenate, zip(*word_features, strict=True)))


def _build_path_incidence(word_paths: Sequence[Sequence[Path]], first_sites: np.ndarray) -> sparse.csr_array:
    """Return a matrix with one row per path, which counts its uses of each packed site score and transition."""
    first_transition = first_sites[-1] * LABEL_COUNT
    columns, row_starts = [], [0]
    for paths, first_site in zip(word_paths, first_sites, strict=False):
        for path in paths:
            length = sum(size for size, _ in path)
            start, previous = 0, EDGE
            for size, label in path:
                sites = get_sites(length, start, start + size)
                columns += [(first_site + site) * LABEL_COUNT + label for site in sites]
                columns.append(first_transition + previous * (LABEL_COUNT + 1) + label)
                start, previous = start + size, label
            columns.append(first_transition + previous * (LABEL_COUNT + 1) + EDGE)
            row_starts.append(len(columns))
    shape = len(row_starts) - 1, first_transition + _TRANSITION_COUNT
    return sparse.csr_array((np.ones(len(columns)), columns, row_starts), shape=shape)
