"""Subsamples a chunk of the encoded corpus, and collects each minibatch's targets from weighted context windows.

A position is an index of the tokens that subsampling kept. All of them are contexts, but in skip-gram a frequent word
is a center only part of the time, so the centers of a minibatch need not be adjacent. Where word2vec draws a random
window size, every context here gets a weight: the probability that such a window would cover it.
"""

from typing import NamedTuple

import numpy as np

from gensim_subword.kernels.jit import inline_function
from gensim_subword.kernels.objective import MINIBATCH_SIZE, TargetBatch
from gensim_subword.kernels.sampling import draw_integer
from gensim_subword.kernels.simd import SimdVector, load, prefetch, splat, store

SENTENCE_END = -1
NO_WORD = -1
WORD, KEEP_THRESHOLD, CENTER_THRESHOLD = range(3)
"""Columns of the token type table: the word index, and the bounds below which a token's random integer keeps it and
makes it a center."""
_PREFETCH_DISTANCE = 48


class TokenBuffer(NamedTuple):
    """The tokens that subsampling kept, and the centers among them. Both lie between margins of NO_WORD."""

    # By position.
    words: np.ndarray
    sentence_first: np.ndarray
    sentence_stop: np.ndarray
    target_indices: np.ndarray  # Scratch for `collect_skipgram_targets`.
    # By center. In CBOW every token is a center, so its index is its position.
    center_words: np.ndarray
    center_positions: np.ndarray
    margin: int


class ContextWindow(NamedTuple):
    radius: int
    far_weight: float
    """In skip-gram, the weight at which a center predicts the words around the other centers of its minibatch."""
    weights: np.ndarray
    """One row, indexed by `get_offset_index`. Beyond `radius` it holds the weight of a far context."""
    factors: np.ndarray
    """A row for each block of dimensions that word order scales: its factor at those offsets, then at random ones."""
    step_function: np.ndarray
    """One row of MINIBATCH_SIZE zeros and MINIBATCH_SIZE ones."""


@inline_function
def _close_sentence(buffer: TokenBuffer, first: int, stop: int) -> None:
    for position in range(np.uintp(first), np.uintp(stop)):
        buffer.sentence_first[position], buffer.sentence_stop[position] = first, stop


@inline_function
def subsample_tokens(
    tokens: np.ndarray,
    first: int,
    stop: int,
    halo: int,
    types: np.ndarray,
    seed: int,
    buffer: TokenBuffer,
) -> tuple[int, int, int]:
    """Fill `buffer` from `tokens[first:stop]`, with `halo` tokens on each side that serve only as context.

    Returns the start and stop of the centers, and the number of kept tokens, all without the halo.
    """
    count = center_count = sentence_start = first_center = stop_center = buffer.margin
    kept_count = 0
    for index in range(max(first - halo, 0), min(stop + halo, len(tokens))):
        token = tokens[np.uintp(index)]
        prefetch(types, tokens[np.uintp(min(index + _PREFETCH_DISTANCE, len(tokens) - 1))] * types.shape[1])
        if token == SENTENCE_END:
            _close_sentence(buffer, sentence_start, count)
            sentence_start = count
        else:
            random = draw_integer(seed + index)
            buffer.words[np.uintp(count)] = buffer.center_words[np.uintp(center_count)] = types[np.uintp(token), WORD]
            buffer.center_positions[np.uintp(center_count)] = count
            is_kept = random < types[np.uintp(token), KEEP_THRESHOLD]
            count += is_kept
            kept_count += is_kept & (first <= index) & (index < stop)
            center_count += random < types[np.uintp(token), CENTER_THRESHOLD]
        first_center = center_count if index < first else first_center
        stop_center = center_count if index < stop else stop_center
    _close_sentence(buffer, sentence_start, count)
    for offset in range(buffer.margin):
        buffer.words[count + offset] = buffer.center_words[center_count + offset] = NO_WORD
        buffer.center_positions[center_count + offset] = count
    return first_center, stop_center, kept_count


@inline_function
def get_window_span(buffer: TokenBuffer, window: ContextWindow, position: int) -> tuple[int, int]:
    """Return the range of positions in the window around `position`."""
    first = max(position - window.radius, buffer.sentence_first[np.uintp(position)])
    return first, min(position + window.radius + 1, buffer.sentence_stop[np.uintp(position)])


@inline_function
def get_offset_index(window: ContextWindow, center: int, context: int) -> int:
    return center - context + window.radius + MINIBATCH_SIZE


@inline_function
def _load_lane_mask(window: ContextWindow, first: int, stop: int) -> SimdVector:
    """Return ones in the lanes from `first` to `stop`, and zeros elsewhere."""
    return load(window.step_function, 0, MINIBATCH_SIZE - first) - load(window.step_function, 0, MINIBATCH_SIZE - stop)


@inline_function
def get_context_weight(buffer: TokenBuffer, window: ContextWindow, center: int, context: int) -> float:
    is_same_sentence = buffer.sentence_first[np.uintp(center)] == buffer.sentence_first[np.uintp(context)]
    return window.weights[0, np.uintp(get_offset_index(window, center, context))] * np.float32(is_same_sentence)


@inline_function
def collect_skipgram_targets(
    buffer: TokenBuffer,
    window: ContextWindow,
    center: int,
    size: int,
    vocabulary_size: int,
    targets: TargetBatch,
    factors: np.ndarray,
) -> int:
    """Fill `targets` with the vocabulary words around the `size` centers from `center` on, and return their number.

    `factors` starts with a copy of `window.factors`. Each target's word order factors are written after that.
    """
    positions = buffer.center_positions
    # Centers that lie further apart share more far contexts, whose total weight must stay the same.
    far_weight = window.far_weight * (size - 1) / max(positions[center + size - 1] - positions[center], 1)
    count = collected_stop = low = high = 0
    for lane in range(size):
        position = positions[np.uintp(center + lane)]
        if lane == high:  # The lanes from `low` to `high` are the centers of one sentence.
            low = lane
            while high < size and positions[np.uintp(center + high)] < buffer.sentence_stop[np.uintp(position)]:
                high += 1
        first, stop = get_window_span(buffer, window, position)
        for context in range(np.uintp(max(first, collected_stop)), np.uintp(stop)):
            word, target = buffer.words[context], np.uintp(count)
            targets.rows[target] = word
            targets.input_masks[target] = (1 << high) - (1 << low) if far_weight else 0
            targets.factor_offsets[target] = window.factors.shape[1] + count * MINIBATCH_SIZE
            store(targets.weights, count, 0, far_weight * _load_lane_mask(window, low, high))
            for block in range(len(factors)):
                store(factors, block, targets.factor_offsets[target], splat(0))
            # A rare word is no target, so its weights go to the spare element.
            buffer.target_indices[context] = count if word < vocabulary_size else len(targets.rows) - 1
            count += word < vocabulary_size
        collected_stop = stop
        for context in range(first, stop):
            target = np.uintp(buffer.target_indices[np.uintp(context)])
            offset_index = np.uintp(get_offset_index(window, position, context))
            targets.weights[target, np.uintp(lane)] = window.weights[0, offset_index]
            targets.input_masks[target] |= 1 << lane
            column = np.uintp(window.factors.shape[1] + lane) + target * np.uintp(MINIBATCH_SIZE)
            for block in range(len(factors)):
                factors[block, column] = factors[block, offset_index]
    return count


@inline_function
def collect_cbow_targets(
    buffer: TokenBuffer, window: ContextWindow, center: int, size: int, vocabulary_size: int, targets: TargetBatch
) -> int:
    """Fill `targets` with those of the `size` centers that have a context, and return their number."""
    count = 0
    for lane in range(size):
        position = center + lane
        targets.rows[count], targets.input_masks[count] = buffer.words[position], 1 << lane
        store(targets.weights, count, 0, _load_lane_mask(window, lane, lane + 1))
        has_context = buffer.sentence_stop[position] - buffer.sentence_first[position] > 1
        count += (buffer.words[position] < vocabulary_size) & has_context
    return count
