"""Counts the pieces of segmented words (see `spans.py`), and resolves them to rows of the subword matrix.

A piece's row is its entry in a `StringTable`. The word token is an extra piece that spells the whole word.
"""

from typing import NamedTuple

import numpy as np

from gensim_subword.kernels.composition import OTHER_TAG, WORD_TAG, WordSubwordIndex, allocate_index, trim_index
from gensim_subword.kernels.hashing import hash_ngrams
from gensim_subword.kernels.jit import inline_function, low_optimization_kernel
from gensim_subword.kernels.simd import prefetch
from gensim_subword.kernels.spans import (
    END,
    ENDS_WORD,
    KIND,
    START,
    STARTS_WORD,
    TAG_SHIFT,
    WHOLE_WORD,
    is_continuation_byte,
    skip_characters,
)
from gensim_subword.kernels.strings import MISSING, StringTable, find_or_add_entry, prefetch_string, search_table

POSITION_COUNT = 20
"""Position vectors by a piece's index in its word. Later pieces share the last one."""
MAX_FALLBACK_LENGTH = 20
"""Maximum characters of a known piece that replaces part of an unknown one. It keeps the search linear in time."""
WORD_COUNT, TOKEN_COUNT, LAST_WORD = COUNT_COLUMNS = range(3)
"""Columns of the piece counts: the number of words that contain a piece, the sum of their token counts, and the 1-based
index of the last word that contains it."""
_PREFETCH_DISTANCE, _COUNT_PREFETCH_DISTANCE = 2, 32
"""In words, and in spans."""


class PieceRules(NamedTuple):
    word_token: bool
    tags_in_names: bool  # Whether equal strings with different tags are different pieces.
    tags_as_positions: bool  # Whether a piece's tag selects its position vector.
    weight_exponent: float  # Each of a word's n pieces starts with the weight n ** -weight_exponent.
    buckets: int = 0  # If positive, the pieces are fastText's hashed n-grams of sizes min_n to max_n.
    min_n: int = 0
    max_n: int = 0


@inline_function
def _has_word_token(bounds: np.ndarray, spans: np.ndarray, word: int, rules: PieceRules) -> bool:
    """A word that is a single piece gets no word token."""
    first, stop = bounds[word, 1], bounds[word + 1, 1]
    return rules.word_token and not (stop - first == 1 and spans[first, KIND] & WHOLE_WORD == WHOLE_WORD)


@inline_function
def _get_table_kind(kind: int, rules: PieceRules) -> int:
    return kind if rules.tags_in_names else kind & WHOLE_WORD


@inline_function
def _get_span(spans: np.ndarray, index: int, has_token: bool, rules: PieceRules) -> tuple[int, int, int]:
    """Return the start, end and table kind of a piece. It is empty if it is an n-gram that the word token replaces."""
    start, end, kind = np.int64(spans[index, START]), np.int64(spans[index, END]), np.int64(spans[index, KIND])
    is_replaced = has_token & (kind & WHOLE_WORD == WHOLE_WORD)
    return start, start if is_replaced else end, _get_table_kind(kind, rules)  # type: ignore[return-value, arg-type]


@inline_function
def _get_token(bounds: np.ndarray, word: int, has_token: bool, rules: PieceRules) -> tuple[int, int, int]:
    """Like `_get_span`, for the word token. It is empty unless `has_token`."""
    return bounds[word, 0], bounds[word + has_token, 0], _get_table_kind(WHOLE_WORD | WORD_TAG << TAG_SHIFT, rules)


@inline_function
def _prefetch_pieces(
    table: StringTable, text: np.ndarray, bounds: np.ndarray, spans: np.ndarray, word: int, only_token: bool | np.bool_
) -> None:
    if word < len(bounds) - 1:
        prefetch_string(table, text, bounds[word, 0], bounds[word + 1, 0])
        for index in range(np.uintp(bounds[word, 1]), np.uintp(0 if only_token else bounds[word + 1, 1])):
            prefetch_string(table, text, spans[index, START], spans[index, END])


@low_optimization_kernel
def add_pieces_to_table(
    text: np.ndarray,
    bounds: np.ndarray,
    spans: np.ndarray,
    rules: PieceRules,
    first_word: int,
    table: StringTable,
    entries: np.ndarray,
) -> int:
    """Add the pieces and word tokens of the words from `first_word` on to `table`.

    `entries` gets each span's entry, or MISSING if it is unused, and needs one spare element. Returns the word at which
    the table became full, or else the number of words.
    """
    for word in range(first_word, len(bounds) - 1):
        _prefetch_pieces(table, text, bounds, spans, word + _PREFETCH_DISTANCE, np.bool_(False))
        stop, has_token = np.uintp(bounds[word + 1, 1]), _has_word_token(bounds, spans, word, rules)
        for index in range(np.uintp(bounds[word, 1]), stop + np.uintp(1)):
            if index < stop:
                start, end, kind = _get_span(spans, index, has_token, rules)
            else:
                start, end, kind = _get_token(bounds, word, has_token, rules)
            entries[index] = find_or_add_entry(table, text, start, end, kind) if start < end else MISSING
            if start < end and entries[index] == MISSING:
                return word
    return len(bounds) - 1


@low_optimization_kernel
def count_pieces(
    bounds: np.ndarray, entries: np.ndarray, token_counts: np.ndarray, earlier_word_count: int, counts: np.ndarray
) -> None:
    """Add each word once to the rows of `counts` that are among the `entries` of its spans."""
    for word in range(len(token_counts)):
        word_number, token_count = earlier_word_count + word + 1, token_counts[word]
        for index in range(bounds[word, 1], bounds[word + 1, 1]):
            prefetch(
                counts, entries[np.uintp(min(index + _COUNT_PREFETCH_DISTANCE, len(entries) - 1))] * counts.shape[1]
            )
            if entries[np.uintp(index)] != MISSING:
                row = np.uintp(entries[np.uintp(index)])
                is_new_word = counts[row, LAST_WORD] != word_number
                counts[row, WORD_COUNT] += is_new_word
                counts[row, TOKEN_COUNT] += is_new_word * token_count
                counts[row, LAST_WORD] = word_number


def resolve_words(
    text: np.ndarray,
    bounds: np.ndarray,
    spans: np.ndarray,
    rules: PieceRules,
    table: StringTable,
    span_rows: np.ndarray | None = None,
) -> WordSubwordIndex:
    """Look up each word's pieces, unless `span_rows` has their rows in `table` already.

    Characters that no known piece covers fall back on shorter known pieces.
    """
    if rules.buckets:
        return hash_ngrams(text, bounds, rules.min_n, rules.max_n, rules.buckets)
    words = allocate_index(len(bounds) - 1, len(spans) + len(bounds) + len(text))
    scratch = np.zeros(len(text), np.uint8), np.empty(len(spans), np.int32) if span_rows is None else span_rows
    return trim_index(
        words, _write_piece_rows(text, bounds, spans, rules, table, span_rows is not None, *scratch, words)
    )


@inline_function
def _find_longest_prefix(table: StringTable, text: np.ndarray, start: int, end: int, kind: int) -> tuple[int, int]:
    """Return the row and end of the longest known prefix of `text[start:end]`, whatever its markers and tag."""
    for prefix_end in range(min(end, skip_characters(text, start, MAX_FALLBACK_LENGTH)), start, -1):
        if prefix_end == end or not is_continuation_byte(text[prefix_end]):
            _, row, _ = search_table(table, text, start, prefix_end, kind if prefix_end == end else kind & ~ENDS_WORD)
            if row != MISSING:
                return row, prefix_end
    return MISSING, start + 1


@inline_function
def _mark_covered(is_covered: np.ndarray, start: int, end: int) -> None:
    for offset in range(np.uintp(start), np.uintp(end)):
        is_covered[offset] = True


@low_optimization_kernel
def _write_piece_rows(
    text: np.ndarray,
    bounds: np.ndarray,
    spans: np.ndarray,
    rules: PieceRules,
    table: StringTable,
    has_span_rows: bool,
    is_covered: np.ndarray,
    span_rows: np.ndarray,
    out: WordSubwordIndex,
) -> int:
    """Fill `out` and return its number of entries. `is_covered` is scratch, with a zero for each byte."""
    count = 0
    for word in range(len(bounds) - 1):
        _prefetch_pieces(table, text, bounds, spans, word + _PREFETCH_DISTANCE, has_span_rows)
        first, stop, first_entry = np.uintp(bounds[word, 1]), np.uintp(bounds[word + 1, 1]), count
        has_token, needs_fallback = _has_word_token(bounds, spans, word, rules), False
        start, end, kind = _get_token(bounds, word, has_token, rules)
        token_row = search_table(table, text, start, end, kind)[0] if start < end else MISSING
        for index in range(first, stop):
            start, end, kind = _get_span(spans, index, has_token, rules)
            if start == end:
                span_rows[index] = MISSING
            elif not has_span_rows:
                span_rows[index] = search_table(table, text, start, end, kind)[0]
            needs_fallback |= span_rows[index] == MISSING
        for index in range(first, stop if needs_fallback else first):
            if span_rows[index] != MISSING:
                _mark_covered(is_covered, spans[index, START], spans[index, END])
        for index in range(first, stop):
            tag = spans[index, KIND] >> TAG_SHIFT
            if span_rows[index] != MISSING:
                out.rows[np.uintp(count)], out.tags[np.uintp(count)] = span_rows[index], tag
                count += 1
                continue
            start, end, kind = _get_span(spans, index, has_token, rules)
            while start < end:
                row, next_start = MISSING, start + 1
                if not is_covered[start] and not is_continuation_byte(text[start]):
                    row, next_start = _find_longest_prefix(table, text, start, end, kind)
                    _mark_covered(is_covered, start, next_start)
                if row != MISSING and row != token_row:
                    out.rows[count], out.tags[count] = row, tag
                    count += 1
                start = next_start
                kind &= ~STARTS_WORD
        if token_row != MISSING:
            out.rows[count], out.tags[count] = token_row, WORD_TAG
            count += 1
        weight = float(max(count - first_entry, 1)) ** -rules.weight_exponent
        for entry in range(np.uintp(first_entry), np.uintp(count)):
            out.weights[entry] = weight
            if rules.tags_as_positions:
                out.positions[entry] = (out.tags[entry] or OTHER_TAG) - 1
            else:
                out.positions[entry] = min(np.int64(entry) - first_entry, POSITION_COUNT - 1)
        out.offsets[word + 1] = count
    return count
