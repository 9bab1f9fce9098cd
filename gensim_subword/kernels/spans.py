"""The segmentation of a batch of words, as byte spans of their concatenated UTF-8 `text`.

`spans` has a row (START, END, KIND) for each piece. Word `i` is `text[bounds[i, 0]:bounds[i + 1, 0]]`, and its pieces
are `spans[bounds[i, 1]:bounds[i + 1, 1]]`.
"""

import numpy as np

from gensim_subword.kernels.jit import inline_function, low_optimization_kernel

START, END, KIND = range(3)

# A kind holds a piece's word boundary markers in its two low bits and its tag above them. Since the markers are not
# characters like fastText's "<" and ">", no text can collide with them.
STARTS_WORD, ENDS_WORD = 1, 2
WHOLE_WORD = STARTS_WORD | ENDS_WORD
TAG_SHIFT = 2


def build_spans(
    text: np.ndarray,
    word_lengths: np.ndarray,
    piece_counts: np.ndarray,
    piece_lengths: np.ndarray,
    has_piece_text: bool,
    ngram_sizes: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `bounds` and `spans` of words and pieces with the given lengths in characters.

    The pieces partition the words or, if `has_piece_text`, the text that follows the last word. Each word's n-grams
    in the inclusive range `ngram_sizes` follow its pieces. A maximum size of 0 adds none.
    """
    min_n, max_n = ngram_sizes
    ngram_capacity = (len(text) + 2 * len(word_lengths)) * max(max_n - min_n + 1, 0) if max_n else 0
    bounds = np.zeros((len(word_lengths) + 1, 2), np.int64)
    spans = np.empty((len(piece_lengths) + ngram_capacity, 3), np.int32)
    lengths, starts = (word_lengths, piece_counts, piece_lengths), np.empty(len(text) + 1, np.int32)
    count = _write_spans(text, lengths, has_piece_text, min_n, max_n, starts, bounds, spans)
    return bounds, spans[:count]


@inline_function
def is_continuation_byte(byte: int) -> bool:
    return byte & 0xC0 == 0x80


@inline_function
def skip_characters(text: np.ndarray, offset: int, count: int) -> int:
    """Return the byte offset `count` characters after `offset`."""
    for _ in range(count):
        offset += 1
        while offset < len(text) and is_continuation_byte(text[offset]):
            offset += 1
    return offset


@inline_function
def _set_span(spans: np.ndarray, index: int, starts: np.ndarray, first: int, stop: int, kind: int) -> None:
    """Make `spans[index]` the characters from `first` to `stop`, whose byte offsets are in `starts`."""
    spans[np.uintp(index), START] = starts[np.uintp(first)]
    spans[np.uintp(index), END] = starts[np.uintp(stop)]
    spans[np.uintp(index), KIND] = kind


@low_optimization_kernel
def _write_spans(
    text: np.ndarray,
    lengths: tuple[np.ndarray, ...],
    has_piece_text: bool,
    min_n: int,
    max_n: int,
    starts: np.ndarray,
    bounds: np.ndarray,
    spans: np.ndarray,
) -> int:
    word_lengths, piece_counts, piece_lengths = lengths
    character_count = 0
    for offset in range(np.uintp(len(text))):
        starts[np.uintp(character_count)] = offset
        character_count += not is_continuation_byte(text[offset])
    starts[character_count] = len(text)
    count = pieces_read = word_start = piece_start = 0
    for word in range(len(word_lengths) if has_piece_text else 0):
        piece_start += word_lengths[word]
    for word in range(len(word_lengths)):
        first, stop, word_end = count, count + piece_counts[word], word_start + word_lengths[word]
        for piece in range(first, stop):
            piece_end = piece_start + piece_lengths[np.uintp(pieces_read)]
            kind = STARTS_WORD * (piece == first) + ENDS_WORD * (piece == stop - 1)
            _set_span(spans, piece, starts, piece_start, piece_end, kind)
            piece_start = piece_end
            pieces_read += 1
        count = stop
        if max_n and word_end > word_start:
            count = _append_ngrams(starts, word_start, word_end, min_n, max_n, spans, first, stop)
        bounds[word + 1, 0], bounds[word + 1, 1] = starts[word_end], count
        word_start = word_end
    return count


@inline_function
def _append_ngrams(
    starts: np.ndarray, word_start: int, word_end: int, min_n: int, max_n: int, spans: np.ndarray, piece: int, stop: int
) -> int:
    """Append the n-grams of a word's characters that are not among its pieces, `spans[piece:stop]`.

    As in fastText, each boundary marker counts as a character. Returns the new number of spans.
    """
    count = stop
    for first in range(word_start - 1, word_end):
        start = max(first, word_start)
        piece += (piece < stop) & (spans[np.uintp(piece), START] < starts[np.uintp(start)])
        for end in range(max(first + min_n, start + 1), min(first + max_n, word_end + 1) + 1):
            kind = STARTS_WORD * (first < word_start) + ENDS_WORD * (end > word_end)
            _set_span(spans, count, starts, start, min(end, word_end), kind)
            is_piece = piece < stop
            for column in (START, END, KIND):
                is_piece &= spans[np.uintp(piece), column] == spans[np.uintp(count), column]
            count += not is_piece
    return count
