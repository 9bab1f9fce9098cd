"""Splits UTF-8 text into token ids, at the same whitespace as `str.split`.

Several threads can run `lookup_tokens` on one table at once. `add_new_tokens` then adds the missing tokens, in order.
`edges` holds each token's start and end offset, alternately. Tokens are stored with kind 0, that is without flags.
An index is cast to `np.uintp` to skip Numba's test for a negative index.
"""

import numpy as np

from gensim_subword.kernels.jit import inline_function, no_allocation_kernel
from gensim_subword.kernels.strings import (
    MISSING,
    PREFETCH_STEPS,
    StringTable,
    find_or_add_entry,
    prefetch_in_stages,
    prefetch_string,
    search_table,
)
from gensim_subword.kernels.windows import SENTENCE_END

_MULTIBYTE_SPACES = [chr(code).encode() for code in range(128, ord("\N{IDEOGRAPHIC SPACE}") + 1) if chr(code).isspace()]
_MULTIBYTE_SPACE_CODES = np.array([int.from_bytes(space.ljust(3, b"\0")) for space in _MULTIBYTE_SPACES])
_BYTE_ORDER_MARK = int.from_bytes("\ufeff".encode())
_LINE_FEED, _CARRIAGE_RETURN = b"\n\r"
_SPACE, _MAYBE_SPACE = 1, 2
_BYTE_CLASSES = np.zeros(256, np.uint8)
_BYTE_CLASSES[[byte for byte in range(128) if chr(byte).isspace()]] = _SPACE
_BYTE_CLASSES[[_BYTE_ORDER_MARK >> 16, *(space[0] for space in _MULTIBYTE_SPACES)]] = _MAYBE_SPACE
_FIRST_PLACEHOLDER = SENTENCE_END - 1
"""SENTENCE_END is -1. A token that is not in the table gets this id minus the index of its start in `edges`."""
_PREFETCH_DISTANCE = 64


@inline_function
def _measure_multibyte_space(text: np.ndarray, offset: int, follows_space: np.bool_) -> int:
    """Return the byte length of the space at `offset`, or 0. A byte order mark is a space, except inside a token."""
    code, length = 0, 2 if text[offset] < 0xE0 else 3
    for byte in range(3):
        code = code << 8 | (text[offset + byte] if byte < length and offset + byte < len(text) else 0)
    is_space = follows_space & (code == _BYTE_ORDER_MARK)
    for space in _MULTIBYTE_SPACE_CODES:
        is_space |= code == space
    return length if is_space else 0


@inline_function
def _find_edges(text: np.ndarray, edges: np.ndarray) -> int:
    """Fill `edges` and return their number. No branch depends on token length, which would be mispredicted."""
    offset = count = 0
    follows_space = np.bool_(True)
    while offset < len(text):
        byte_class = _BYTE_CLASSES[text[np.uintp(offset)]]
        edges[np.uintp(count)] = offset
        is_space = byte_class == _SPACE
        if byte_class == _MAYBE_SPACE:
            length = _measure_multibyte_space(text, offset, follows_space)
            is_space = length > 0
            offset += max(length - 1, 0)
        offset += 1
        count += is_space != follows_space
        follows_space = is_space
    edges[count] = len(text)
    return count if follows_space else count + 1


@inline_function
def _has_line_end(text: np.ndarray, start: int, end: int) -> bool:
    is_found = False
    while start < end and not is_found:
        is_found = (text[np.uintp(start)] == _LINE_FEED) | (text[np.uintp(start)] == _CARRIAGE_RETURN)
        start += 1
    return is_found


def lookup_tokens(text: np.ndarray, table: StringTable, edges: np.ndarray, ids: np.ndarray) -> int:
    """Fill `ids` with each token's id, and SENTENCE_END for whitespace with a line end. Return the number of ids."""
    return _write_ids(text, table, np.zeros(PREFETCH_STEPS, np.int64), edges, ids)


@no_allocation_kernel
def _write_ids(text: np.ndarray, table: StringTable, stages: np.ndarray, edges: np.ndarray, ids: np.ndarray) -> int:
    edge_count = _find_edges(text, edges)
    count = end = 0
    for edge in range(0, edge_count, 2):
        lookahead = np.uintp(min(edge + 2 * PREFETCH_STEPS, edge_count - 2))
        prefetch_in_stages(table, text, edges[lookahead], edges[lookahead + np.uintp(1)], stages, edge >> 1)
        ids[np.uintp(count)] = SENTENCE_END  # Overwritten below unless `count` advances, which avoids a branch.
        count += _has_line_end(text, end, edges[np.uintp(edge)])
        start, end = edges[np.uintp(edge)], edges[np.uintp(edge + 1)]
        entry = search_table(table, text, start, end, 0)[0]
        ids[np.uintp(count)] = _FIRST_PLACEHOLDER - edge if entry == MISSING else entry
        count += 1
    ids[count] = SENTENCE_END
    return count + _has_line_end(text, end, len(text))


@no_allocation_kernel
def add_new_tokens(text: np.ndarray, table: StringTable, edges: np.ndarray, ids: np.ndarray) -> bool:
    """Replace the placeholders in `ids` by adding their tokens to `table`.

    Returns False if the table becomes full. The caller must then grow it and call again.
    """
    for index in range(len(ids)):
        edge = _FIRST_PLACEHOLDER - ids[min(index + _PREFETCH_DISTANCE, len(ids) - 1)]
        if edge >= 0:
            prefetch_string(table, text, edges[edge], edges[edge + 1])
        if ids[index] <= _FIRST_PLACEHOLDER:
            edge = _FIRST_PLACEHOLDER - ids[index]
            entry = find_or_add_entry(table, text, edges[edge], edges[edge + 1], 0)
            if entry == MISSING:
                return False
            ids[index] = entry
    return True


@no_allocation_kernel
def count_tokens(ids: np.ndarray, counts: np.ndarray, sentence_length: int) -> tuple[int, int, int]:
    """Add `ids` to `counts`, continuing a sentence that has `sentence_length` tokens so far.

    Returns the number of sentences that ended, their maximum length, and the length of the unfinished sentence.
    """
    sentence_count = max_length = 0
    for token in ids:
        if token == SENTENCE_END:
            sentence_count += 1
            max_length = max(max_length, sentence_length)
            sentence_length = 0
        else:
            counts[np.uintp(token)] += 1
            sentence_length += 1
    return sentence_count, max_length, sentence_length
