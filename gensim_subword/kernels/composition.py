"""The composition w = sum_i a_i r_i of a word's vector from its pieces, and its gradients, for training and lookup.

r_i is the piece's row s_i, or with position vectors s_i + p_i or s_i * p_i. With attention, a is the mean over the
heads of softmax(W2 tanh(W1 R^T)), where the softmax runs over the pieces. Gradients are those of the log-likelihood.
"""

from typing import NamedTuple

import numpy as np

from gensim_subword.kernels.activations import exp, tanh
from gensim_subword.kernels.jit import inline_function, low_optimization_kernel, no_allocation_kernel
from gensim_subword.kernels.rows import (
    LocalRowRange,
    Trainable,
    add_row,
    apply_gradient,
    clear_row,
    dot_rows,
    get_local_row,
    prefetch_row,
)
from gensim_subword.kernels.simd import WIDTH, SimdVector, load, maximum, splat, store

MAX_GRADIENT_NORM = 16.0
"""One SGD step covers a word's whole window, so it would overshoot in a very wide or repetitive window."""

OTHER_TAG, WORD_TAG, RELATIVE_TAG, RESIDUAL_TAG = 4, 5, 6, 7
"""Post-processing adds the last two: a spelling neighbor's vector, and the part of a word's vector that its pieces do
not explain. They follow the pieces, and attention leaves their weights fixed. With `refine`, a word token trains under
RESIDUAL_TAG."""

_PREFETCH_DISTANCE = 2


class CompositionParameters(NamedTuple):
    """A matrix that the configuration does not use has no rows."""

    pieces: np.ndarray
    positions: np.ndarray
    hidden: np.ndarray  # W1
    heads: np.ndarray  # W2
    multiplies_positions: bool


class DenseGradients(NamedTuple):
    """Gradients of the matrices that every word updates. Each thread accumulates its own."""

    positions: np.ndarray
    hidden: np.ndarray
    heads: np.ndarray


class WordSubwordIndex(NamedTuple):
    """A CSR matrix: word `i` is composed from entries `offsets[i]` to `offsets[i + 1]` of the other arrays."""

    offsets: np.ndarray
    rows: np.ndarray
    positions: np.ndarray
    tags: np.ndarray
    weights: np.ndarray


class AttentionScratch(NamedTuple):
    """The first four arrays have a row for each piece of the current word."""

    pieces: np.ndarray  # r_i
    hidden: np.ndarray  # tanh(W1 r_i)
    softmax: np.ndarray  # One column per head.
    piece_gradients: np.ndarray
    hidden_gradient: np.ndarray


def allocate_index(word_count: int, capacity: int) -> WordSubwordIndex:
    """Allocate an index with `capacity` uninitialized entries, for a kernel to fill."""
    offsets, rows = np.zeros(word_count + 1, np.int64), np.empty(capacity, np.int32)
    positions, tags = np.empty(capacity, np.uint8), np.empty(capacity, np.uint8)
    return WordSubwordIndex(offsets, rows, positions, tags, np.empty(capacity, np.float32))


def trim_index(words: WordSubwordIndex, size: int) -> WordSubwordIndex:
    offsets, rows, positions, tags, weights = words
    return WordSubwordIndex(offsets, rows[:size], positions[:size], tags[:size], weights[:size])


def allocate_attention_scratch(
    parameters: CompositionParameters, words: WordSubwordIndex, first: int, stop: int
) -> AttentionScratch:
    """Allocate scratch for the longest of the words from `first` to `stop`."""
    max_pieces = (words.offsets[first + 1 : stop + 1] - words.offsets[first:stop]).max(initial=0)
    stride, hidden_size = parameters.pieces.shape[1], parameters.heads.shape[1]
    arrays = [np.zeros((max_pieces, columns), np.float32) for columns in (stride, hidden_size, WIDTH, stride)]
    return AttentionScratch._make([*arrays, np.zeros((1, hidden_size), np.float32)])


@inline_function
def _load_piece(parameters: CompositionParameters, row: int, position: int, column: int) -> SimdVector:
    """Load WIDTH columns of r_i."""
    piece = load(parameters.pieces, row, column)
    if len(parameters.positions) == 0:
        return piece
    if parameters.multiplies_positions:
        return piece * load(parameters.positions, position, column)
    return piece + load(parameters.positions, position, column)


@inline_function
def _count_attended_pieces(words: WordSubwordIndex, word: int) -> int:
    first, stop = words.offsets[word], words.offsets[word + 1]
    while stop > first and words.tags[stop - 1] >= RELATIVE_TAG:
        stop -= 1
    return stop - first


@inline_function
def needs_attention(parameters: CompositionParameters, words: WordSubwordIndex, word: int) -> bool:
    return len(parameters.heads) > 0 and _count_attended_pieces(words, word) > 1


@inline_function
def _compute_attention(
    parameters: CompositionParameters,
    local_rows: LocalRowRange | None,
    words: WordSubwordIndex,
    word: int,
    scratch: AttentionScratch,
) -> None:
    """Write the attention weights of `word` to `words.weights`, and the activations to `scratch`."""
    first, count = words.offsets[word], _count_attended_pieces(words, word)
    head_count = len(parameters.heads)
    max_logits = splat(-np.inf)
    for piece in range(count):
        row, position = get_local_row(local_rows, words.rows[first + piece]), words.positions[first + piece]
        for column in range(0, scratch.pieces.shape[1], WIDTH):
            store(scratch.pieces, piece, column, _load_piece(parameters, row, position, column))
        for unit in range(len(parameters.hidden)):
            scratch.hidden[piece, unit] = dot_rows(parameters.hidden, unit, scratch.pieces, piece)
        for column in range(0, scratch.hidden.shape[1], WIDTH):
            store(scratch.hidden, piece, column, tanh(load(scratch.hidden, piece, column)))
        for head in range(head_count):
            scratch.softmax[piece, head] = dot_rows(parameters.heads, head, scratch.hidden, piece)
        max_logits = maximum(max_logits, load(scratch.softmax, piece, 0))
    normalizer = splat(0)
    for piece in range(count):
        exponentials = exp(load(scratch.softmax, piece, 0) - max_logits)
        store(scratch.softmax, piece, 0, exponentials)
        normalizer += exponentials
    for piece in range(count):
        store(scratch.softmax, piece, 0, load(scratch.softmax, piece, 0) / normalizer)
        weight = 0.0
        for head in range(head_count):
            weight += scratch.softmax[piece, head]
        words.weights[first + piece] = weight / head_count


def update_attention_weights(parameters: CompositionParameters, words: WordSubwordIndex, first: int, stop: int) -> None:
    """Recompute `words.weights` for the words from `first` to `stop`."""
    if len(parameters.heads):
        scratch = allocate_attention_scratch(parameters, words, first, stop)
        _write_attention_weights(parameters, words, first, stop, scratch)


@no_allocation_kernel
def _write_attention_weights(
    parameters: CompositionParameters, words: WordSubwordIndex, first: int, stop: int, scratch: AttentionScratch
) -> None:
    for word in range(first, stop):
        if needs_attention(parameters, words, word):
            _compute_attention(parameters, None, words, word, scratch)


@inline_function
def add_pieces(
    parameters: CompositionParameters,
    local_rows: LocalRowRange | None,
    words: WordSubwordIndex,
    word: int,
    out: np.ndarray,
    out_row: int,
) -> None:
    """Add sum_i a_i r_i to `out[out_row]`."""
    for entry in range(np.uintp(words.offsets[np.uintp(word)]), np.uintp(words.offsets[np.uintp(word + 1)])):
        row, position = get_local_row(local_rows, words.rows[entry]), words.positions[entry]
        weight = splat(words.weights[entry])
        for column in range(0, out.shape[1], WIDTH):
            piece = _load_piece(parameters, row, position, column)
            store(out, out_row, column, load(out, out_row, column) + weight * piece)


def compose_words(
    parameters: CompositionParameters, words: WordSubwordIndex, first: int, stop: int, out: np.ndarray
) -> None:
    """Write the vectors of the words from `first` to `stop` to their rows of `out`, using the current weights."""
    _write_vectors(parameters, words, first, stop, np.empty((1, parameters.pieces.shape[1]), np.float32), out)


@no_allocation_kernel
def _write_vectors(
    parameters: CompositionParameters, words: WordSubwordIndex, first: int, stop: int, row: np.ndarray, out: np.ndarray
) -> None:
    for word in range(first, stop):
        upcoming = min(word + _PREFETCH_DISTANCE, stop - 1)
        for entry in range(np.uintp(words.offsets[upcoming]), np.uintp(words.offsets[upcoming + 1])):
            prefetch_row(parameters.pieces, words.rows[entry])
        clear_row(row, 0)  # Padded scratch, since `out` is not padded.
        add_pieces(parameters, None, words, word, row, 0)
        for column in range(out.shape[1]):
            out[word, column] = row[0, column]


@inline_function
def _backpropagate_attention(
    parameters: CompositionParameters,
    count: int,
    gradients: np.ndarray,
    slot: int,
    scratch: AttentionScratch,
    dense: DenseGradients,
) -> None:
    """After `_compute_attention`, backpropagate `gradients[slot]` to W1, W2 and `scratch.piece_gradients`."""
    head_count = len(parameters.heads)
    weighted_mean = splat(0)
    for piece in range(count):
        weighted_mean += load(scratch.softmax, piece, 0) * dot_rows(scratch.pieces, piece, gradients, slot)
    for piece in range(count):
        deviation = dot_rows(scratch.pieces, piece, gradients, slot) - weighted_mean
        # The logits' gradients overwrite the softmax.
        store(scratch.softmax, piece, 0, load(scratch.softmax, piece, 0) * deviation / head_count)
        clear_row(scratch.hidden_gradient, 0)
        for head in range(head_count):
            add_row(dense.heads, head, scratch.softmax[piece, head], scratch.hidden, piece)
            add_row(scratch.hidden_gradient, 0, scratch.softmax[piece, head], parameters.heads, head)
        clear_row(scratch.piece_gradients, piece)
        for unit in range(len(parameters.hidden)):
            unit_gradient = scratch.hidden_gradient[0, unit] * (1 - scratch.hidden[piece, unit] ** 2)
            add_row(dense.hidden, unit, unit_gradient, scratch.pieces, piece)
            add_row(scratch.piece_gradients, piece, unit_gradient, parameters.hidden, unit)


@inline_function
def backpropagate_word(
    parameters: CompositionParameters,
    accumulators: np.ndarray,
    local_rows: LocalRowRange | None,
    words: WordSubwordIndex,
    word: int,
    gradients: np.ndarray,
    slot: int,
    rate: float,
    through_attention: bool,
    scratch: AttentionScratch | None,
    dense: DenseGradients,
) -> None:
    """Update the pieces of `word` and add to `dense`, given the gradient of its vector in `gradients[slot]`.

    `accumulators` are AdaGrad's for the pieces. Unless `through_attention`, the weights a_i count as constants.
    """
    first, stop = words.offsets[np.uintp(word)], words.offsets[np.uintp(word + 1)]
    if scratch is not None and through_attention:
        _compute_attention(parameters, local_rows, words, word, scratch)
        attended_count = _count_attended_pieces(words, word)
        _backpropagate_attention(parameters, attended_count, gradients, slot, scratch, dense)
        for piece in range(attended_count, stop - first):
            clear_row(scratch.piece_gradients, piece)
    if len(accumulators) == 0:
        # Clipping is a rarely taken branch, so the updates need not wait for this sum.
        squared_norm = dot_rows(gradients, slot, gradients, slot)
        if squared_norm > MAX_GRADIENT_NORM * MAX_GRADIENT_NORM:
            rate *= MAX_GRADIENT_NORM / np.sqrt(squared_norm)
        # Under SGD the word's vector then moves by rate * gradient, however many pieces it has.
        weight_norm = np.float32(0)
        for entry in range(np.uintp(first), np.uintp(stop)):
            weight_norm += words.weights[entry] * words.weights[entry]
        rate = float(np.float32(rate) / weight_norm)
    pieces, rates = Trainable(parameters.pieces, accumulators), splat(rate)
    for entry in range(np.uintp(first), np.uintp(stop)):
        row, position = get_local_row(local_rows, words.rows[entry]), words.positions[entry]
        weight = splat(words.weights[entry])
        for column in range(0, gradients.shape[1], WIDTH):
            gradient = weight * load(gradients, slot, column)
            if scratch is not None and through_attention:
                gradient += load(scratch.piece_gradients, entry - first, column)
            if len(parameters.positions):
                position_gradient = gradient
                if parameters.multiplies_positions:
                    position_gradient = gradient * load(parameters.pieces, row, column)
                    gradient = gradient * load(parameters.positions, position, column)
                store(dense.positions, position, column, load(dense.positions, position, column) + position_gradient)
            apply_gradient(pieces, row, column, gradient, rates)


def compute_repetition_damping(words: WordSubwordIndex, row_count: int) -> np.ndarray:
    """Return a factor on each word's learning rate. A row that occurs k times in a word moves it k * k times."""
    damping = np.empty(len(words.offsets) - 1, np.float32)
    _write_repetition_damping(words.offsets, words.rows, np.zeros(row_count, np.int32), damping)
    return damping


@low_optimization_kernel
def _write_repetition_damping(offsets: np.ndarray, rows: np.ndarray, row_counts: np.ndarray, out: np.ndarray) -> None:
    for word in range(len(out)):
        first, stop = offsets[word], offsets[word + 1]
        sum_of_squares = 0
        for entry in range(first, stop):
            sum_of_squares += 2 * row_counts[rows[entry]] + 1
            row_counts[rows[entry]] += 1
        for entry in range(first, stop):
            row_counts[rows[entry]] = 0
        out[word] = (stop - first) / max(sum_of_squares, 1)


@inline_function
def apply_dense_gradient(matrix: Trainable, gradient: np.ndarray, rate: float) -> None:
    """Update a shared matrix from a thread's accumulated `gradient`, clipped to norm 1, and clear that gradient."""
    squared_norm = 0.0
    for row in range(len(gradient)):
        squared_norm += dot_rows(gradient, row, gradient, row)
    clip, rates = splat(1 / max(1.0, np.sqrt(squared_norm))), splat(rate)
    for row in range(len(gradient)):
        for column in range(0, gradient.shape[1], WIDTH):
            apply_gradient(matrix, row, column, clip * load(gradient, row, column), rates)
        clear_row(gradient, row)
