"""Check the CRF's dynamic programs against exhaustive enumeration, and its gradient against finite differences."""

import hashlib
import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from gensim_subword._util.strings import encode_code_points
from gensim_subword.kernels.crf.features import FEATURE_VERSION, allocate_features, extract_features
from gensim_subword.kernels.crf.semi_markov import (
    EDGE,
    LABEL_COUNT,
    MAX_MORPH_LENGTH,
    compute_marginals,
    count_sites,
    decode_viterbi,
    get_sites,
)
from gensim_subword.segmenters.crf import Objective
from gensim_subword.segmenters.word_statistics import build_feature_resources


def enumerate_paths(length):
    if length == 0:
        yield ()
    for size, label in itertools.product(range(1, length + 1), range(LABEL_COUNT)):
        for remaining_path in enumerate_paths(length - size):
            yield ((size, label), *remaining_path)


def count_uses(path):
    """Count how often `path` uses each site score and each transition."""
    length = sum(size for size, _ in path)
    sites, transitions = np.zeros((count_sites(length), LABEL_COUNT)), np.zeros((LABEL_COUNT + 1, LABEL_COUNT + 1))
    start = 0
    for size, label in path:
        sites[list(get_sites(length, start, start + size)), label] += 1
        start += size
    for pair in itertools.pairwise([EDGE, *(label for _, label in path), EDGE]):
        transitions[pair] += 1
    return sites, transitions


def make_random_model(length, seed, scale=1.0):
    rng = np.random.default_rng(seed)
    scores = rng.normal(0, scale, (count_sites(length), LABEL_COUNT)).astype(np.float32)
    return scores, rng.normal(0, scale, (LABEL_COUNT + 1, LABEL_COUNT + 1))


def score_all_paths(length, scores, transitions):
    paths = list(enumerate_paths(length))
    site_uses, transition_uses = map(np.array, zip(*map(count_uses, paths), strict=True))
    path_scores = np.tensordot(site_uses, scores) + np.tensordot(transition_uses, transitions)
    return paths, path_scores, site_uses, transition_uses


def decode_best_path(length, scores, transitions):
    sizes, labels = np.empty(length, np.int64), np.empty(length, np.int64)
    count = decode_viterbi(length, scores, transitions, sizes, labels)
    return tuple(zip(sizes[:count].tolist(), labels[:count].tolist(), strict=True))


@pytest.mark.parametrize("length", [1, 2, 5, MAX_MORPH_LENGTH + 3])
def test_site_indices_are_unique(length):
    spans = [(a, b) for a, b in itertools.combinations(range(length + 1), 2) if b - a <= MAX_MORPH_LENGTH]
    sites = {site for span in spans for site in get_sites(length, *span)}
    assert len(sites) == len(spans) + 2 * length
    assert sites <= set(range(count_sites(length)))


@pytest.mark.parametrize("scale", [1.0, 500.0])
@pytest.mark.parametrize("length", range(1, 6))
def test_partition_function_marginals_and_viterbi_equal_enumeration(length, scale):
    scores, transitions = make_random_model(length, length, scale)
    paths, path_scores, site_uses, transition_uses = score_all_paths(length, scores, transitions)
    posteriors = np.exp(path_scores - logsumexp(path_scores))

    log_partition, sites, transition_counts = compute_marginals(
        np.array([length]), scores.astype(np.float64), transitions
    )

    assert log_partition == pytest.approx(logsumexp(path_scores), rel=1e-10)
    np.testing.assert_allclose(sites, np.tensordot(posteriors, site_uses, 1), atol=1e-9)
    np.testing.assert_allclose(transition_counts, np.tensordot(posteriors, transition_uses, 1), atol=1e-9)
    assert decode_best_path(length, scores, transitions) == paths[path_scores.argmax()]


def test_paths_respect_max_morph_length():
    length = MAX_MORPH_LENGTH + 6
    path_counts = [1]
    for _ in range(length):
        path_counts.append(LABEL_COUNT * sum(path_counts[-MAX_MORPH_LENGTH:]))
    scores, transitions = np.zeros((count_sites(length), LABEL_COUNT)), np.zeros((LABEL_COUNT + 1, LABEL_COUNT + 1))
    assert compute_marginals(np.array([length]), scores, transitions)[0] == pytest.approx(
        np.log(float(path_counts[-1]))
    )
    # With a high boundary penalty, the unsegmented word would win if it did not exceed the length limit.
    transitions[:LABEL_COUNT, :LABEL_COUNT] = -100
    two_morph_paths = (2 * MAX_MORPH_LENGTH - length + 1) * LABEL_COUNT**2
    assert compute_marginals(np.array([length]), scores, transitions)[0] == pytest.approx(np.log(two_morph_paths) - 100)
    assert len(decode_best_path(length, scores.astype(np.float32), transitions)) == 2


PATHS = {
    "abc": [[(1, 0), (2, 1)], [(2, 1), (1, 2)], [(2, 1), (1, 3)]],
    "a": [[(1, 1)]],
    "bcbc": [[(1, 1), (1, 1), (2, 1)]],
}


@pytest.fixture(scope="module")
def resources():
    return build_feature_resources({"ab": 3, "abc": 9, "bc": 2, "bcb": 1}, ["c"])


def test_loss_at_zero_parameters_is_log_ratio_of_path_counts(resources):
    objective = Objective(PATHS, resources)
    expected = sum(np.log(len(list(enumerate_paths(len(word)))) / len(paths)) for word, paths in PATHS.items())
    assert objective(np.zeros(objective.size))[0] == pytest.approx(expected)


def test_gradient_equals_finite_differences(resources):
    objective = Objective(PATHS, resources)
    parameters = np.random.default_rng(0).normal(0, 0.1, objective.size)
    differences = []
    for index in range(objective.size):
        step = np.zeros(objective.size)
        step[index] = 1e-5
        differences.append((objective(parameters + step)[0] - objective(parameters - step)[0]) / 2e-5)
    np.testing.assert_allclose(objective(parameters)[1], differences, atol=1e-6)


@pytest.mark.parametrize("length", [1, 2, 7, 60])
def test_worst_case_features_fit_buffer(length):
    parts = ["a" * size for size in range(1, length + 2)]
    features = allocate_features(length)
    count = extract_features(
        encode_code_points(["a" * length])[0], build_feature_resources(dict.fromkeys(parts, 2), parts), features
    )
    assert 0 < count < len(features.keys)
    assert set(features.sites[:count]) <= set(range(count_sites(length)))


def test_feature_digest_matches_feature_version(resources):
    """Saved weights are invalid for other features, so increment FEATURE_VERSION when this digest changes."""
    features = allocate_features(6)
    count = extract_features(encode_code_points(["abc-bc"])[0], resources, features)
    columns = features.sites[:count], features.keys[:count], features.values[:count].astype(float).round(3)
    rows = sorted(zip(*(column.tolist() for column in columns), strict=True))
    assert (FEATURE_VERSION, hashlib.sha256(repr(rows).encode()).hexdigest()[:16]) == (1, "716219581416a55b")
