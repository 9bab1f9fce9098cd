"""Estimates the curvature of the loss for each row, from which `deltas` decides between summing and averaging.

The Hessian of a pair's loss with respect to one vector is proportional to the outer product of the other vector. So all
subword rows share one curvature matrix, the second moment of the output rows, and all output rows share the second
moment of the word vectors. A row's load is the scalar factor on that matrix from one pass over the replica's partition.
"""

import numpy as np

from gensim_subword.distributed.deltas import decompose_curvature
from gensim_subword.kernels.merging import Curvature
from gensim_subword.kernels.objective import RANDOM_OFFSETS
from gensim_subword.pieces.index import get_entry_words, take_words
from gensim_subword.training.divergence import check_divergence
from gensim_subword.training.kernel_tables import PIECES, KernelTables, count_hot_rows, sample_indices
from gensim_subword.training.parameters import CONTEXTS, NODES, ModelParameters
from gensim_subword.training.vocabulary import compute_noise_distribution
from gensim_subword.training.word_order import compute_expected_weights, expand_block_factors, make_window

_SAMPLE_ROWS = 1000
_EPSILON = 1e-12
_PAIR_SLOPE = 0.8
"""The sigmoid's derivative, summed over a positive pair and its negatives, in the limit of many negatives."""
_NODE_SLOPE = 0.25
"""The sigmoid's derivative at a node of the Huffman tree."""
_DAMPING_FACTORS = {PIECES: 3, CONTEXTS: 6, NODES: 3}
"""Input rows, output rows and all subwords of a word reduce the same error at once, so the curvature of a single row
underestimates their combined step by about these factors."""


class CurvatureEstimator:
    """Holds `row_loads`, by matrix name, and the row samples from which `estimate_curvatures` takes second moments."""

    def __init__(self, parameters: ModelParameters, tables: KernelTables, longest_sentence: int) -> None:
        settings, tree, counts = tables.inputs.settings, tables.inputs.tree, tables.kept_counts
        self._parameters = parameters
        vocabulary_counts = counts[: len(parameters)]
        token_count = vocabulary_counts.sum()
        size = parameters.vector_size
        window = make_window(settings, parameters.refinement, size, longest_sentence, tables.batch_size)
        pairs_per_token = float(compute_expected_weights(window.weights, tables.batch_size).sum())

        output_loads: dict[str, np.ndarray] = {}  # As if each token formed one pair.
        if settings.negative:
            noise_counts = token_count * compute_noise_distribution(tables.inputs.counts, settings.ns_exponent)
            slope = _PAIR_SLOPE * settings.negative / (settings.negative + 1)
            output_loads[CONTEXTS] = slope * (vocabulary_counts + noise_counts) / 2
        if settings.hs:
            node_counts = np.bincount(tree.nodes, np.repeat(vocabulary_counts, np.diff(tree.offsets)), len(parameters))
            output_loads[NODES] = _NODE_SLOPE * node_counts
        if settings.sg:
            weighted_counts, input_scale = tables.input_counts * tables.output_scales, pairs_per_token
        else:  # In CBOW a target has one input, which is the mean or the sum of the window's vectors.
            weighted_counts, input_scale = counts, 1 if settings.cbow_mean else pairs_per_token**2
        output_scale = weighted_counts.sum() / max(counts.sum(), _EPSILON) * input_scale
        self.row_loads = {PIECES: pairs_per_token * _compute_subword_loads(tables, len(parameters.subwords.vocabulary))}
        self.row_loads |= {name: output_scale * loads for name, loads in output_loads.items()}

        # A replica's threads average their changes to the hot rows, which divides those rows' learning rate.
        hot_words = np.arange(count_hot_rows(vocabulary_counts, settings.workers))
        hot_rows = {PIECES: tables.hot_subwords, CONTEXTS: hot_words, NODES: len(parameters) - 2 - hot_words}
        for name, loads in self.row_loads.items():
            loads[hot_rows[name]] /= settings.workers

        self._word_sample = take_words(tables.subword_index, sample_indices(weighted_counts, _SAMPLE_ROWS))
        self._output_samples = {
            name: (sample_indices(loads, _SAMPLE_ROWS), loads.sum() / max(token_count, _EPSILON))
            for name, loads in output_loads.items()
        }
        # Each word-order block has its own factors, so the blocks' mean directions are separate principal axes.
        factors = expand_block_factors(window.factors[:, -RANDOM_OFFSETS:], size)
        self._factor_moments = factors @ factors.T / np.float32(RANDOM_OFFSETS)

    def estimate_curvatures(self) -> dict[str, Curvature]:
        """Return each matrix's curvature, from the current values of the sampled rows."""
        parameters = self._parameters
        word_moment = self._compute_second_moment(parameters.subwords.composer.compose(self._word_sample))
        output_moment = np.zeros_like(word_moment)
        for name, (rows, slope) in self._output_samples.items():
            outputs = parameters.get_output_layer(name)[rows, : parameters.vector_size]
            output_moment += self._compute_second_moment(outputs) * slope
        moments = {PIECES: output_moment} | dict.fromkeys(self._output_samples, word_moment)
        return {name: decompose_curvature(_DAMPING_FACTORS[name] * moment) for name, moment in moments.items()}

    def _compute_second_moment(self, vectors: np.ndarray) -> np.ndarray:
        check_divergence(vectors)
        return vectors.T @ vectors * self._factor_moments / np.float32(len(vectors))


def _compute_subword_loads(tables: KernelTables, subword_count: int) -> np.ndarray:
    """Sum each subword's part of its words' updates, and add the error that their other subwords remove meanwhile."""
    index = tables.subword_index
    entry_words = get_entry_words(index)
    squared_weights = index.weights.astype(np.float64) ** 2
    word_totals = np.bincount(entry_words, squared_weights)[entry_words]
    updates = (tables.input_counts * tables.word_rates)[entry_words]
    if tables.inputs.settings.optimizer == "sgd":
        updates /= word_totals
    direct = np.bincount(index.rows, updates * squared_weights, subword_count)
    indirect = np.bincount(
        index.rows, updates * squared_weights * updates * (word_totals - squared_weights), subword_count
    )
    return direct + indirect / np.maximum(direct, _EPSILON)
