"""Builds the lookup tables with which the training kernel processes one corpus.

The tables index the vocabulary words first and then the corpus's rare words, which are out-of-vocabulary tokens that
train only their subwords. A word that does not occur in the corpus has no subword entries.

A hot row is one that is updated so often that each thread trains a private copy of it (see `cpu`).
"""

from dataclasses import dataclass

import numpy as np

from gensim_subword._util.strings import take_tokens
from gensim_subword.config import (
    AMPLE_COUNT_FRACTION,
    DOMINANT_WORD_FRACTION,
    FREQUENT_QUANTILE,
    MAX_HOT_ROWS,
    MAX_SUBWORD_ALPHA,
    MAX_SUBWORD_RATE_DIVISOR,
    MIN_CENTER_PROBABILITY,
)
from gensim_subword.corpus.encoding import EncodedCorpus
from gensim_subword.kernels.composition import WordSubwordIndex, compute_repetition_damping
from gensim_subword.kernels.objective import MINIBATCH_SIZE
from gensim_subword.kernels.sampling import RANDOM_RANGE
from gensim_subword.kernels.windows import CENTER_THRESHOLD, KEEP_THRESHOLD, NO_WORD, WORD
from gensim_subword.pieces.index import concatenate_indexes, scatter_words, take_words
from gensim_subword.training.backend import CorpusPass, EpochInputs
from gensim_subword.training.parameters import CONTEXTS, NODES, ModelParameters
from gensim_subword.training.vocabulary import (
    build_alias_table,
    compute_keep_probabilities,
    compute_noise_distribution,
    find_distinct_indices,
    select_within_budget,
)

PIECES = "pieces"
"""The name of the subword matrix, as CONTEXTS and NODES are those of the output layers."""

_MIN_HOT_COUNT_PER_THREAD = 300
"""Averaging the copies divides a row's learning rate by the thread count, which would undertrain a rarer row."""
_SAMPLE_TOKENS = 2**16


@dataclass(frozen=True)
class KernelTables:
    inputs: EpochInputs
    type_table: np.ndarray
    """For each token type, its word index, and its thresholds for being kept and for being a center word."""
    kept_counts: np.ndarray
    """Each word's expected count after subsampling."""
    input_counts: np.ndarray
    """How many of those occurrences train the word's vector. In skip-gram they are its center words."""
    subword_index: WordSubwordIndex
    hot_subwords: np.ndarray
    remapped_index: WordSubwordIndex
    """`subword_index` with the hot subwords renumbered into one range, which follows all the subword rows."""
    word_rates: np.ndarray
    """Each word's factor on the learning rate of its subwords."""
    output_scales: np.ndarray
    """In skip-gram, each center word's factor on the gradients of the output rows."""
    noise_table: np.ndarray
    """The alias table from which negative samples are drawn."""
    batch_size: int
    """The number of center words in a minibatch."""
    checked_rows: dict[str, np.ndarray]
    """By matrix name, the rows to check for divergence."""


def find_rare_words(
    parameters: ModelParameters, corpus: CorpusPass, inputs: EpochInputs
) -> tuple[np.ndarray, WordSubwordIndex]:
    """Return the token types that train as rare words, and their subword rows."""
    settings = inputs.settings
    rare_types = np.flatnonzero((inputs.type_words == NO_WORD) & (settings.train_rare_words and inputs.locks.any()))
    rare_words = take_tokens(corpus.types, rare_types)
    selected = select_within_budget(rare_words, corpus.type_counts[rare_types], len(parameters))
    return rare_types[selected], parameters.get_rare_word_rows(take_tokens(rare_words, selected), settings.workers)


def build_kernel_tables(parameters: ModelParameters, corpus: EncodedCorpus, inputs: EpochInputs) -> KernelTables:
    settings, refinement = inputs.settings, parameters.refinement
    word_count, subword_count = len(parameters), len(parameters.subwords.vocabulary)
    present_words = find_distinct_indices(inputs.type_words, word_count)

    rare_types, rare_index = find_rare_words(parameters, corpus, inputs)
    type_words = inputs.type_words.astype(np.int32)
    type_words[rare_types] = np.where(np.diff(rare_index.offsets) > 0, word_count + np.arange(len(rare_types)), NO_WORD)
    vocabulary_index = scatter_words(parameters.get_training_rows(present_words), present_words, word_count)
    subword_index = concatenate_indexes([vocabulary_index, rare_index])

    # Rare words are always kept. The last entry is indexed by NO_WORD, which is -1.
    keep = np.concatenate([compute_keep_probabilities(inputs.counts, settings.sample), np.ones(len(rare_types)), [0]])
    is_trained = type_words != NO_WORD
    kept_counts = np.bincount(type_words[is_trained], corpus.type_counts[is_trained], len(keep) - 1) * keep[:-1]

    word_rates = compute_repetition_damping(subword_index, subword_count)
    output_scales, center_probabilities = np.ones(len(word_rates), np.float32), np.ones(len(keep))
    if refinement:
        if settings.optimizer == "sgd":
            divisor = min(max(refinement.piece_rate * settings.alpha / MAX_SUBWORD_ALPHA, 1), MAX_SUBWORD_RATE_DIVISOR)
            word_rates[~np.pad(parameters.skips_subwords, (0, len(rare_types)))] *= refinement.piece_rate / divisor
        if settings.sg:
            weights = _compute_center_weights(inputs.counts * keep[:word_count], refinement.ample_count)
            if not settings.hs:  # Its time goes to the paths of the contexts, which sampling does not reduce.
                center_probabilities[:word_count] = np.maximum(weights, MIN_CENTER_PROBABILITY)
            output_scales[:word_count] = weights / center_probabilities[:word_count]
        output_scales *= refinement.context_rate

    type_table = np.empty((len(type_words), 3), np.int32)
    type_table[:, WORD] = type_words
    for column, probabilities in ((KEEP_THRESHOLD, keep), (CENTER_THRESHOLD, keep * center_probabilities)):
        type_table[:, column] = (probabilities * (RANDOM_RANGE - 1)).astype(np.int32)[type_words]

    # Trimmed, so that keys added without a count do not change which negatives are drawn.
    noise = np.trim_zeros(compute_noise_distribution(inputs.counts, settings.ns_exponent), "b")
    top_word_fraction = max(kept_counts.max() / max(kept_counts.sum(), 1), noise.max())
    input_counts = kept_counts * center_probabilities[:-1]
    hot_subwords, remapped_index = _remap_hot_subwords(subword_index, input_counts, subword_count, settings.workers)
    return KernelTables(
        inputs=inputs,
        type_table=type_table,
        kept_counts=kept_counts,
        input_counts=input_counts,
        subword_index=subword_index,
        hot_subwords=hot_subwords,
        remapped_index=remapped_index,
        word_rates=word_rates,
        output_scales=output_scales,
        noise_table=build_alias_table(noise),
        batch_size=MINIBATCH_SIZE if top_word_fraction < DOMINANT_WORD_FRACTION else MINIBATCH_SIZE // 4,
        checked_rows={
            PIECES: find_distinct_indices(subword_index.rows, subword_count),
            CONTEXTS: present_words,
            NODES: find_distinct_indices(inputs.tree.nodes, word_count),
        },
    )


def count_hot_rows(counts: np.ndarray, thread_count: int) -> int:
    """Return how many leading rows are hot, given each row's number of updates in an epoch."""
    # The last row is excluded, since a Huffman tree has one inner node fewer than it has words.
    is_hot = (counts[:-1][:MAX_HOT_ROWS] >= _MIN_HOT_COUNT_PER_THREAD * thread_count) & (thread_count > 1)
    return int(np.cumprod(is_hot).sum())


def sample_indices(weights: np.ndarray, count: int) -> np.ndarray:
    """Return `count` indices in proportion to `weights`, by deterministic systematic sampling."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])


def _compute_center_weights(counts: np.ndarray, ample_count: int) -> np.ndarray:
    """Return weights with which a word's total gradient grows as the square root of its count, above a threshold."""
    frequent_count = np.quantile(counts[counts > 0], FREQUENT_QUANTILE) if counts.any() else 0
    threshold = max(ample_count, AMPLE_COUNT_FRACTION * counts.sum(), frequent_count)
    return np.sqrt(threshold / np.maximum(counts, threshold))


def _remap_hot_subwords(
    index: WordSubwordIndex, input_counts: np.ndarray, subword_count: int, thread_count: int
) -> tuple[np.ndarray, WordSubwordIndex]:
    """Estimate the hot subword rows from a sample of tokens. Return them, and `index` with them renumbered."""
    token_count = input_counts.sum()
    if thread_count == 1 or token_count < _MIN_HOT_COUNT_PER_THREAD * thread_count:
        return np.zeros(0, np.intp), index
    sample = sample_indices(input_counts, min(int(token_count), _SAMPLE_TOKENS))
    rows, counts = np.unique(take_words(index, sample).rows, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    hot_rows = rows[order[: count_hot_rows(counts[order] * (token_count / len(sample)), thread_count)]]
    new_rows = np.arange(subword_count, dtype=index.rows.dtype)
    new_rows[hot_rows] = subword_count + np.arange(len(hot_rows))
    return hot_rows.astype(np.intp), index._replace(rows=new_rows[index.rows])
