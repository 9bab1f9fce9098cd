"""Make a word compose to a given vector through its residual row, which no other word uses.

    residual row = target vector - weighted sum of the word's subwords

Post-processed vectors are stored this way, so each key is still a weighted sum of rows: its subwords plus an unnamed
residual row. The row that is named after the key holds the whole vector, for use as a spelling neighbor. Both rows take
an extra, neutral position. Without post-processing, the word token serves as the residual row.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from gensim_subword._util.arrays import find_differing_rows
from gensim_subword._util.threads import WORDS_PER_BATCH, map_batches
from gensim_subword.kernels.composition import RESIDUAL_TAG, WORD_TAG, WordSubwordIndex
from gensim_subword.kernels.rows import allocate_padded, copy_padded
from gensim_subword.kernels.spans import WHOLE_WORD
from gensim_subword.kernels.strings import MISSING, UNNAMED
from gensim_subword.pieces.composer import Composer
from gensim_subword.pieces.encoder import SubwordEncoder
from gensim_subword.pieces.index import (
    append_entry,
    count_words,
    get_entry_words,
    pad_index,
    replace_words,
    slice_words,
    take_words,
)

NO_ROW = -1

_MAX_PASSES = 12
"""A word can fall back on a shorter word's token, so correcting one word can require correcting another."""


def find_residual_rows(index: WordSubwordIndex, kinds: np.ndarray) -> np.ndarray:
    """Return each word's residual row, or NO_ROW. `kinds` are those of the subword vocabulary."""
    lengths = np.diff(index.offsets)
    words = np.flatnonzero(lengths)
    last_entries = index.offsets[words + 1] - 1
    rows = index.rows[last_entries]
    is_residual = np.isin(index.tags[last_entries], (WORD_TAG, RESIDUAL_TAG)) | (lengths[words] == 1)
    is_residual &= (kinds[rows] & WHOLE_WORD == WHOLE_WORD) & (index.weights[last_entries] > 0)
    is_residual &= np.bincount(rows[is_residual], minlength=len(kinds))[rows] == 1
    residual_rows = np.full(len(lengths), NO_ROW)
    residual_rows[words[is_residual]] = rows[is_residual]
    return residual_rows


def find_private_rows(encoder: SubwordEncoder) -> np.ndarray:
    """Return each word's residual row if it is unnamed and no other entry uses it, and otherwise MISSING."""
    index, vocabulary = encoder.subword_index, encoder.vocabulary
    is_private = (vocabulary.names.kinds == UNNAMED) & (np.bincount(index.rows, minlength=len(vocabulary)) == 1)
    is_private[: vocabulary.rules.buckets] = False
    rows = find_residual_rows(index, vocabulary.names.kinds)
    return np.where((rows != NO_ROW) & np.append(is_private, False)[rows], rows, MISSING)


def find_token_rows(encoder: SubwordEncoder, keys: Sequence[Hashable]) -> np.ndarray:
    """Return the row that is named after each key, or MISSING. Only the first key of each spelling gets it."""
    token_rows = np.full(len(keys), MISSING, np.int32)
    if encoder.neighbors:
        rows, words = np.unique(encoder.vocabulary.add_word_tokens(keys)[1], return_index=True)
        token_rows[words] = np.where(rows < len(encoder.vocabulary), rows, MISSING)
    return token_rows


def find_unused_rows(encoder: SubwordEncoder) -> np.ndarray:
    """List the unnamed rows, other than hash buckets, that no key uses. Nothing can read them."""
    is_unused = encoder.vocabulary.names.kinds == UNNAMED
    is_unused[: encoder.vocabulary.rules.buckets] = False
    is_unused[encoder.subword_index.rows] = False
    return np.flatnonzero(is_unused)


def fit_residual_rows(
    composer: Composer,
    index: WordSubwordIndex,
    residual_rows: np.ndarray,
    targets: np.ndarray,
    tolerance: float,
    quantize: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> np.ndarray:
    """Update `residual_rows` in `composer` so that the words compose to `targets`. Return the composed vectors.

    Composition must be linear in those rows: either they have RESIDUAL_TAG, or attention is uniform and `mp` all ones.
    """
    matrix = composer.get_matrix("pieces")
    composed = composer.compose(index)
    # A word can use its row twice: as its token, and as the fallback for an n-gram with the same letters.
    entry_words = get_entry_words(index)
    entry_weights = index.weights * (index.rows == residual_rows[entry_words])
    weights = np.bincount(entry_words, entry_weights, len(residual_rows)).astype(np.float32)
    for _ in range(_MAX_PASSES):
        words = np.flatnonzero((residual_rows != NO_ROW) & find_differing_rows(composed, targets, tolerance))
        if not len(words):
            break
        rows = residual_rows[words]
        matrix[rows] = quantize(matrix[rows] + (targets[words] - composed[words]) / weights[words, np.newaxis])
        composed = composer.compose(index)
    return composed


def map_composer(trained: Composer, matrix: np.ndarray, spare_rows: int, workers: int) -> Composer:
    """Fold the invertible `matrix` (the identity, for `mp`) into a copy of `trained`, and add the neutral position."""
    parameters, size = trained.parameters, trained.vector_size
    pieces = allocate_padded(len(parameters.pieces), size, spare_rows)

    def map_batch(batch: slice) -> None:
        np.matmul(trained.get_matrix("pieces")[batch], matrix, out=pieces[batch, :size])

    map_batches(map_batch, len(pieces), WORDS_PER_BATCH, workers)
    position_count = len(parameters.positions) + 1 if len(parameters.positions) else 0
    positions = copy_padded(trained.get_matrix("positions") @ matrix, position_count)
    positions[-1:, :size] = 1 if parameters.multiplies_positions else 0
    hidden = np.linalg.solve(matrix, trained.get_matrix("hidden").T).T
    return trained.copy_with(pieces=pieces, positions=positions, hidden=hidden, heads=parameters.heads.copy())


def add_residual_rows(encoder: SubwordEncoder, words: np.ndarray, subwords: WordSubwordIndex) -> SubwordEncoder:
    """Give each of the ascending `words` its entry of `subwords` plus a residual row, unless it already has one."""
    index = pad_index(encoder.subword_index, max(count_words(encoder.subword_index), words.max(initial=-1) + 1))
    has_rows = index.offsets[words + 1] > index.offsets[words]
    is_new = ~has_rows
    is_new[has_rows] = index.tags[index.offsets[words[has_rows] + 1] - 1] != RESIDUAL_TAG
    vocabulary, residual_rows = encoder.vocabulary.add_unnamed_rows(int(np.count_nonzero(is_new)))
    composer = encoder.composer.resize(len(vocabulary))
    if not is_new.all():
        subwords = take_words(subwords, np.flatnonzero(is_new))
    neutral_position = max(len(composer.parameters.positions) - 1, 0)
    index = replace_words(index, words[is_new], append_entry(subwords, residual_rows, neutral_position, RESIDUAL_TAG))
    return replace(encoder, vocabulary=vocabulary, composer=composer, subword_index=index)


def write_word_vectors(
    encoder: SubwordEncoder, words: np.ndarray, tokens: np.ndarray, vectors: np.ndarray, workers: int | None
) -> None:
    """Write the residual rows and the named rows `tokens` of `words`. Round `vectors` to what they then compose to."""
    matrix = encoder.composer.get_matrix("pieces")
    index = encoder.subword_index
    if len(words) != count_words(index):
        index = take_words(index, words)

    def write_batch(batch: slice) -> None:
        entries = slice_words(index, batch)
        subword_weights = np.where(entries.tags == RESIDUAL_TAG, np.float32(0), entries.weights)
        subword_sums = encoder.composer.compose(entries._replace(weights=subword_weights))
        residuals = vectors[batch] - subword_sums
        matrix[entries.rows[entries.offsets[1:] - 1]] = residuals
        vectors[batch] = subword_sums + residuals
        is_named = tokens[batch] != MISSING
        matrix[tokens[batch][is_named]] = vectors[batch][is_named]

    map_batches(write_batch, len(words), WORDS_PER_BATCH, workers)
