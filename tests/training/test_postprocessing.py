"""Check each post-processing step against an independent float64 implementation of its formula."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import compose_in_float64
from scipy.linalg import fractional_matrix_power, orthogonal_procrustes

from gensim_subword import SubwordWord2Vec
from gensim_subword.config import RefinementConfig
from gensim_subword.kernels.strings import MISSING
from gensim_subword.pieces.composer import MATRICES
from gensim_subword.training import postprocessing
from gensim_subword.training.sync import WeightSynchronizer
from gensim_subword.training.vector_update import compute_vector_update

WORD_COUNT, VECTOR_SIZE = 60, 12


def normalize(vector):
    return vector / (np.linalg.norm(vector) or 1)


def compute_expected_retrofit_weights(vectors, neighbors, overlaps, max_weight):
    retrofit_weights = np.zeros(neighbors.shape)
    for word, vector in enumerate(vectors):
        for index, other in enumerate(neighbors[word]):
            if other != MISSING and (cosine := normalize(vector) @ normalize(vectors[other])) > 0:
                retrofit_weights[word, index] = (overlaps[word, index] * cosine) ** 2
        retrofit_weights[word] *= max_weight / (0.1 + retrofit_weights[word].sum())
    return retrofit_weights


def compute_expected_retrofit(vectors, neighbors, retrofit_weights, fractions):
    retrofitted = vectors.copy()
    for word, vector in enumerate(vectors):
        known = [
            (other, weight)
            for other, weight in zip(neighbors[word], retrofit_weights[word], strict=True)
            if other != MISSING
        ]
        for other, weight in known:
            retrofitted[word] += (
                fractions * weight * (vectors[other] - vector) / (1 + sum(weight for _, weight in known))
            )
    return retrofitted


def compute_expected_mixture(vectors, contexts, fraction):
    """Return the term c M that context mixing adds."""
    common, centered = normalize(contexts.mean(axis=0)), vectors - vectors.mean(axis=0)
    rest = np.array([context - (context @ common) * common for context in contexts])
    return fraction * np.linalg.norm(centered) / np.linalg.norm(rest) * rest @ orthogonal_procrustes(rest, centered)[0]


def compute_second_moments(vectors, weights):
    moments = sum(
        weight * np.outer(normalize(row), normalize(row)) for row, weight in zip(vectors, weights, strict=True)
    )
    return moments / np.trace(moments)


def compute_expected_whitening(vectors, weights, exponent):
    """Clamp each second moment to index least 1% of the mean."""
    axes, moments, _ = np.linalg.svd(compute_second_moments(vectors, weights))
    scales = [max(moment / moments.mean(), 0.01) ** -exponent for moment in moments]
    return sum(scale * np.outer(axis, axis) for scale, axis in zip(scales, axes.T, strict=True))


def compute_expected_spreading(vectors):
    axes, fractions, _ = np.linalg.svd(compute_second_moments(vectors, np.ones(len(vectors))))
    first, identity = np.outer(axes[:, 0], axes[:, 0]), np.eye(len(axes))
    if fractions[0] <= 0.3:
        return identity
    return np.sqrt(0.3 / fractions[0]) * first + np.sqrt(0.7 / fractions[1:].sum()) * (identity - first)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def vectors(random):
    """Vectors with unequal variances, a nonzero mean and one zero row."""
    vectors = (random.normal(size=(WORD_COUNT, VECTOR_SIZE)) * np.linspace(0.5, 2, VECTOR_SIZE) + 0.3).astype(
        np.float32
    )
    vectors[5] = 0
    return vectors


@pytest.fixture
def neighbors(random):
    """Random neighbor indices. Word 0 has no neighbors."""
    neighbors = random.integers(WORD_COUNT, size=(WORD_COUNT, postprocessing.RETROFIT_NEIGHBOR_COUNT), dtype=np.int32)
    neighbors[random.random(neighbors.shape) < 0.3] = neighbors[0] = MISSING
    return neighbors


def test_retrofit_weights_match_formula(vectors, neighbors, random):
    overlaps, indices = random.uniform(0.5, 1, neighbors.shape).astype(np.float32), np.arange(WORD_COUNT)[::-1]
    retrofit_weights = postprocessing.compute_retrofit_weights(
        vectors, np.linalg.norm(vectors, axis=1), indices, neighbors[indices], overlaps[indices], 0.7
    )
    assert_allclose(
        retrofit_weights,
        compute_expected_retrofit_weights(vectors.astype(float), neighbors, overlaps, 0.7)[indices],
        atol=1e-6,
    )


def test_retrofitted_vectors_match_formula(vectors, neighbors, random):
    retrofit_weights, fractions = random.random(neighbors.shape, np.float32), random.random(VECTOR_SIZE, np.float32)
    indices, expected = (
        np.arange(WORD_COUNT)[::-1],
        compute_expected_retrofit(vectors.astype(float), neighbors, retrofit_weights, fractions),
    )
    retrofitted = postprocessing.retrofit_vectors(
        vectors, indices, neighbors[indices], retrofit_weights[indices], fractions
    )
    assert_allclose(retrofitted, expected[indices], atol=1e-5)


def test_context_mixing_matches_orthogonal_procrustes(vectors, random):
    contexts = (vectors @ random.normal(size=(VECTOR_SIZE, VECTOR_SIZE)) + random.normal(3, 1, vectors.shape)).astype(
        np.float32
    )
    expected = compute_expected_mixture(vectors.astype(float), contexts.astype(float), 0.6)
    assert_allclose(contexts @ postprocessing.fit_mixing_matrix(vectors, contexts, 0.6), expected, atol=1e-4)
    assert not postprocessing.fit_mixing_matrix(vectors, 0 * contexts, 0.6).any()


@pytest.mark.parametrize("exponent", [0, 0.25, 0.5])
def test_whitening_is_a_power_of_the_second_moments(vectors, random, exponent):
    weights = random.uniform(1, 50, WORD_COUNT)
    expected = fractional_matrix_power(VECTOR_SIZE * compute_second_moments(vectors.astype(float), weights), -exponent)
    assert_allclose(postprocessing.fit_whitening_matrix(vectors, weights, exponent), expected, atol=1e-5)


def test_whitening_bounds_the_scale_of_a_zero_axis(vectors):
    vectors[:, 0] = 0
    whitening = postprocessing.fit_whitening_matrix(vectors, np.ones(WORD_COUNT), 0.5)
    assert whitening[0, 0] == pytest.approx(10)
    assert_allclose(whitening, compute_expected_whitening(vectors.astype(float), np.ones(WORD_COUNT), 0.5), atol=1e-5)


@pytest.mark.parametrize("shift", [2, 30])
def test_spreading_shrinks_first_axis_to_30_percent(vectors, shift):
    anisotropic = vectors.astype(float) + shift
    spreading = postprocessing.fit_spreading_matrix(vectors + shift)
    assert_allclose(spreading, compute_expected_spreading(anisotropic), atol=1e-4)
    moments = spreading.T @ compute_second_moments(anisotropic, np.ones(WORD_COUNT)) @ spreading
    assert (np.linalg.eigvalsh(moments)[-1], np.trace(moments)) == pytest.approx((0.3, 1), rel=1e-3)


def test_spreading_is_identity_for_isotropic_vectors(vectors):
    assert_array_equal(postprocessing.fit_spreading_matrix(vectors), np.eye(VECTOR_SIZE))


def restore_synchronizer(model):
    return WeightSynchronizer.from_state(model.__getstate__(), model.wv)


def compute_expected_sums(weights, counts):
    """Compose by addition. A word that skips subwords is its token plus its scaled subwords."""
    rows, pieces = weights.subwords.subword_index, weights.subwords.composer.get_matrix("pieces").astype(float)
    mixing_weight, composed = 1.35 * min(2 * counts[~weights.skips_subwords].sum() / counts.sum(), 1), []
    for word, skips_subwords in enumerate(weights.skips_subwords):
        entries = slice(rows.offsets[word], rows.offsets[word + 1])
        own_vectors, fractions = pieces[rows.rows[entries]], rows.weights[entries]
        composed.append(
            own_vectors[-1] + mixing_weight * fractions[:-1] @ own_vectors[:-1]
            if skips_subwords
            else fractions @ own_vectors
        )
    return np.array(composed)


def compute_expected_attention(weights, counts):
    """Compose by attention over the subwords only, with the word token added separately."""
    rows, composer = weights.subwords.subword_index, weights.subwords.composer
    matrices, others = [composer.get_matrix(name).astype(float) for name in MATRICES], counts * ~weights.skips_subwords
    mixing_weight = 2 * min(2 * others.sum() / counts.sum(), 1) / np.average(np.diff(rows.offsets), weights=others)
    composed = []
    for word, skips_subwords in enumerate(weights.skips_subwords):
        *pieces, token = rows.rows[rows.offsets[word] : rows.offsets[word + 1]]
        attended, count = compose_in_float64(*matrices, pieces, None, None)[0] if pieces else 0, len(pieces)
        own_vectors = matrices[0][token]
        composed.append(
            own_vectors + mixing_weight * count * attended if skips_subwords else attended + own_vectors / max(count, 1)
        )
    return np.array(composed)


def measure_common_prefix(word, other):
    return max(length for length in range(len(word) + 1) if other.startswith(word[:length]))


def compute_overlap(word, other):
    return 2 * measure_common_prefix(word, other) / len(word + other)


@pytest.mark.parametrize(
    ("size", "ordered", "epochs", "composition"),
    [(100, 32, 5, "add"), (24, 16, 1, "add"), pytest.param(100, 32, 5, "mtx", marks=pytest.mark.slow)],
)
def test_model_vectors_equal_postprocessed_parameters(lee, size, ordered, epochs, composition):
    model = SubwordWord2Vec(lee, vector_size=size, composition=composition, epochs=epochs, workers=1)
    synchronizer, words, counts = restore_synchronizer(model), model.wv.index_to_key, model.wv.expandos["count"]
    neighbors = synchronizer.state.postprocessing.neighbor_indices
    assert words.index("attacks") in neighbors[words.index("attack")] and synchronizer.weights.skips_subwords.any()
    overlaps = np.array(
        [[compute_overlap(word, words[index]) for index in row] for word, row in zip(words, neighbors, strict=True)]
    )
    assert overlaps[neighbors != MISSING].min() > 0.5

    vectors = (compute_expected_sums if composition == "add" else compute_expected_attention)(
        synchronizer.weights, counts
    )
    noise_factor = 3.5  # The maximum, for a corpus this small.
    retrofit_weights = compute_expected_retrofit_weights(vectors, neighbors, overlaps, 0.7 * noise_factor)
    vectors = compute_expected_retrofit(
        vectors, neighbors, retrofit_weights, np.where(np.arange(size) < ordered, 0.7, 1)
    )
    vectors += compute_expected_mixture(vectors, model.syn1neg.astype(float), 0.7)
    vectors = vectors @ compute_expected_whitening(vectors, counts**0.85, 0.22 / 1.6)
    vectors = vectors @ compute_expected_spreading(vectors)
    errors = np.linalg.norm(model.wv.vectors - vectors, axis=1) / np.linalg.norm(vectors, axis=1)
    assert errors.max() < 1e-3


@pytest.mark.parametrize("composition", ["add", pytest.param("mtx", marks=pytest.mark.slow)])
def test_postprocessing_is_pure_and_deterministic(lee, composition):
    model = SubwordWord2Vec(lee, composition=composition, epochs=1, workers=1)
    synchronizer = restore_synchronizer(model)
    before, state = (
        pickle.dumps(synchronizer.weights.to_state(None)),
        replace(synchronizer.state, needs_full_update=True, is_trained=False),
    )
    for workers in (1, 2):
        assert_array_equal(
            compute_vector_update(model.wv, synchronizer.weights, state, workers).vectors, model.wv.vectors
        )
        assert pickle.dumps(synchronizer.weights.to_state(None)) == before


@pytest.mark.parametrize(
    ("token_count", "retrofit_factor", "whitening_factor"),
    [(0, 3.5, 1.6), (250_000, 3.5, 1.32), (10**6, 3.344, 1), (5 * 10**6, 1, 1), (10**9, 1, 1)],
)
def test_noise_factors_apply_only_to_small_corpora(token_count, retrofit_factor, whitening_factor):
    adapted = postprocessing.adapt_to_corpus_size(RefinementConfig(), token_count)
    expected = [0.7 * retrofit_factor, 0.22 / whitening_factor]
    assert_allclose([adapted.retrofit_weight, adapted.whitening_exponent], expected, rtol=1e-3)


def test_few_nearest_neighbors_share_only_a_suffix(lee):
    wv = SubwordWord2Vec(lee, workers=1).wv
    pairs = [(word, other) for word in wv.index_to_key[100:600] for other, _ in wv.most_similar(word)]
    rhymes = [(word, other) for word, other in pairs if word[0] != other[0] and word[-4:] == other[-4:]]
    assert len(rhymes) / len(pairs) < 0.02


def compute_mean_cosine(wv):
    cosines = wv.get_normed_vectors() @ wv.get_normed_vectors().T
    return cosines[np.triu_indices(len(wv), 1)].mean()


@pytest.mark.slow
@pytest.mark.parametrize("sg", [1, 0])
@pytest.mark.parametrize("length", [3, 8])
def test_vectors_from_small_corpus_do_not_collapse(lee, length, sg):
    tokens = [word for story in lee for word in story]
    texts = [tokens[index : index + length] for index in range(0, 3000 * length, length)]
    plain, default = (SubwordWord2Vec(texts, sg=sg, refine=refine, epochs=5, workers=1).wv for refine in (False, True))
    assert compute_mean_cosine(plain) > 0.9
    assert compute_mean_cosine(default) < 0.5
