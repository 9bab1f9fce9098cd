"""With word order, a score weighs the first dimensions by factors that depend on the context word's offset."""

import string

import numpy as np
import pytest
from scipy.special import expit, log_expit

from gensim_subword import SubwordWord2Vec

NEGATIVE, RATE, REPEATS, RUNS = 5, 1e-6, 25, 40
BATCH_SIZE, FAR_WEIGHT, CONTEXT_RATE = 4, 0.13, 0.6
"""With so small a vocabulary, a minibatch has four center words."""
MIN_CENTER_PROBABILITY = 0.25
BLOCKS = {24: [slice(0, 16), slice(16, 24)], 100: [slice(0, 16), slice(16, 32), slice(32, 100)]}
WORD_COUNT = 12
"""Too few for post-processing, so that the vectors equal the weights."""


def compute_offset_weights(model):
    """Return each offset's expected weight. A far context counts if it is in a window of the same minibatch."""
    window, weights = model.window, {}
    for distance in range(1, window + (BATCH_SIZE if model.sg and window >= 5 else 1)):
        near = (window + 1 - distance) / window if model.shrink_windows else 1
        far = FAR_WEIGHT * np.mean([member + distance < BATCH_SIZE + window for member in range(BATCH_SIZE)])
        weights[distance] = weights[-distance] = near if distance <= window else far
    return weights


def compute_factors(offset, size, window):
    values, ordered = np.ones(size), (np.sign(offset) / np.sqrt(abs(offset)), 1 / abs(offset))
    for block, factor in zip(BLOCKS[size][:-1], ordered, strict=False):
        values[block] = 1.5 * factor * (abs(offset) <= window)
    return values


class Objective:
    """The expected loss of an epoch, and the directions in which it moves both layers."""

    def __init__(self, model, sentences, inputs, outputs):
        self.inputs, self.outputs, self.size = inputs.astype(float), outputs.astype(float), model.vector_size
        self.input_step, self.output_step, self.loss = np.zeros(inputs.shape), np.zeros(outputs.shape), 0.0
        self.offset_weights = compute_offset_weights(model)
        self.window = model.window
        noise = model.wv.expandos["count"] ** model.ns_exponent
        counts = model.wv.expandos["count"]
        center_weights = np.sqrt(np.minimum(max(200, np.quantile(counts, 0.9)) / counts, 1))
        self.center_probabilities = np.maximum(center_weights, MIN_CENTER_PROBABILITY)
        self.output_scales = CONTEXT_RATE * center_weights / self.center_probabilities
        self.noise = NEGATIVE * noise / noise.sum()
        for sentence in sentences:
            words = [model.wv.key_to_index[word] for word in sentence]
            for index, word in enumerate(words):
                if context := {
                    offset: words[index + offset] for offset in self.offset_weights if 0 <= index + offset < len(words)
                }:
                    (self.add_skip_gram if model.sg else self.add_cbow)(word, context)

    def add_logistic_loss(self, vector, label, weights, output_scale=1):
        """Score `vector` against all output rows, weighted by `weights`, and return its gradient."""
        scores = self.outputs @ vector
        errors = weights * (label - expit(scores))
        self.loss -= weights @ log_expit(scores if label else -scores)
        self.output_step += output_scale * np.outer(errors, vector)
        return errors @ self.outputs

    def add_skip_gram(self, word, context):
        """A negative has no offset, so it draws one from the window's distribution."""
        one_hot = self.center_probabilities[word] * np.eye(WORD_COUNT)
        targets = {offset: self.offset_weights[offset] * one_hot[other] for offset, other in context.items()}
        all_targets = sum(targets.values())
        negatives = self.noise * (all_targets.sum() - all_targets) / sum(self.offset_weights.values())
        for offset, weight in self.offset_weights.items():
            scale = compute_factors(offset, self.size, self.window)
            for label, weights in ((1, targets.get(offset, np.zeros(WORD_COUNT))), (0, weight * negatives)):
                gradient = self.add_logistic_loss(scale * self.inputs[word], label, weights, self.output_scales[word])
                self.input_step[word] += scale * gradient

    def add_cbow(self, word, context):
        """As in word2vec, each context word gets the whole gradient of the mean."""
        scales = {
            offset: self.offset_weights[offset] * compute_factors(offset, self.size, self.window) for offset in context
        }
        total = sum(scales[offset] * self.inputs[other] for offset, other in context.items())
        mean, target = total / sum(map(self.offset_weights.get, context)), np.eye(WORD_COUNT)[word]
        gradient = self.add_logistic_loss(mean, 1, target) + self.add_logistic_loss(mean, 0, self.noise * (1 - target))
        for offset, other in context.items():
            self.input_step[other] += scales[offset] * gradient


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sg", "size", "window", "shrink_windows"),
    [(1, 100, 3, True), (1, 100, 5, True), (1, 100, 3, False), (1, 24, 3, True), (0, 100, 5, True)],
)
def test_epoch_update_matches_the_analytic_gradient(sg, size, window, shrink_windows):
    """Words mostly count upwards, so that left and right differ. Negatives are random, so runs are averaged."""
    random = np.random.default_rng(0)
    walks = (random.integers(WORD_COUNT) + random.integers(1, 3, random.integers(1, 15)).cumsum() for _ in range(100))
    sentences = [[f"w{number % WORD_COUNT}" for number in walk] for walk in walks]
    options = {"sg": sg, "vector_size": size, "shrink_windows": shrink_windows, "window": window}
    options["ns_exponent"] = 0.25  # With most negatives alike, gradients would be long enough to be clipped.
    model = SubwordWord2Vec(segmenter=None, min_count=1, sample=0, workers=1, compute_loss=True, **options)
    model.build_vocab(sentences)
    model.wv.expandos["count"][0] *= 16  # It is then a center word about half of the time.
    inputs, outputs = random.normal(0, 0.25, (2, WORD_COUNT, size)).astype(np.float32)
    input_step = output_step = 0
    for _ in range(RUNS):
        model.wv[model.wv.index_to_key], model.syn1neg = inputs, outputs
        text = sentences * REPEATS
        random.shuffle(text)  # The offset of a negative depends on its position in the text, and not on the epoch.
        model.train(text, total_words=10**9, epochs=1, start_alpha=RATE, end_alpha=RATE)
        input_step += (model.wv.vectors - inputs) / (2 * RATE * REPEATS * RUNS)  # Rare words learn twice as fast.
        output_step += (model.syn1neg - outputs) / (RATE * REPEATS * RUNS)

    expected = Objective(model, sentences, inputs, outputs)
    assert np.mean(model.loss_history) == pytest.approx(expected.loss * REPEATS, rel=0.015)
    for actual, step in ((input_step, expected.input_step), (output_step, expected.output_step)):
        for block in BLOCKS[size]:
            assert np.linalg.norm((actual - step)[:, block]) < 0.03 * np.linalg.norm(step[:, block])


def compute_neighbor_purity(wv, first, second):
    """Return the fraction of each word's ten nearest neighbors that are in its own class."""
    units = np.array([wv.get_vector(word, norm=True) for word in first + second])
    nearest, classes = np.argsort(-units @ units.T)[:, 1:11], np.repeat([0, 1], len(first))
    return np.mean(classes[nearest] == classes[:, np.newaxis])


@pytest.mark.slow
@pytest.mark.parametrize("sg", [1, 0])
def test_word_order_separates_classes_with_mirrored_contexts(sg):
    random = np.random.default_rng(0)
    names = np.array(["".join(random.choice(list(string.ascii_lowercase), 6)) for _ in range(200)])
    left, first, second, right = names.reshape(4, -1).tolist()
    sentences = [
        [word_class[index] for word_class, index in zip(word_classes, random.integers(50, size=3), strict=True)]
        for word_classes in [(left, first, right), (right, second, left)] * 3000
    ]
    plain, default = (SubwordWord2Vec(sentences, sg=sg, refine=refine, workers=1).wv for refine in (False, True))
    assert compute_neighbor_purity(default, first, second) > 0.95
    assert compute_neighbor_purity(plain, first, second) == pytest.approx(0.5, abs=0.1)
