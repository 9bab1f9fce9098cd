"""Applies the merges of byte-pair encoding to a batch of words, with the same result as sentencepiece.

A word starts as one symbol per character, after a space that marks its start. The pieces of a model are ranked by
priority. The two adjacent symbols whose concatenation is the first-ranked piece are merged, until none is a piece.
A symbol is an integer: a code point, or _FIRST_PIECE plus the rank of a longer piece.
"""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gensim_subword.kernels.jit import inline_function, low_optimization_kernel
from gensim_subword.kernels.simd import assume
from gensim_subword.kernels.trie import KeyIndex, build_key_index, find_row

_SPACE, _END_OF_WORD, _FIRST_PIECE = ord(" "), sys.maxunicode + 1, sys.maxunicode + 2
_LOW_BITS = 31
_NO_MERGE = 2**_LOW_BITS - 1
_SLOTS_PER_PAIR = 3
"""With more, the table of 10,000 pieces would not stay in the L2 cache."""
_SYMBOL, _PREVIOUS, _NEXT, _PRIORITY = _SYMBOL_COLUMNS = range(4)
"""Columns of the symbol that starts at a character. _PRIORITY has the rank of merging it with the next one in its high
bits, and its own index in the low ones, so that the leftmost of equal merges has the minimum."""


class MergeTable(NamedTuple):
    """The key of a pair of symbols has the left one in its high bits. A known character is paired with _NO_MERGE."""

    pairs: KeyIndex
    ranks: np.ndarray  # For each row of `pairs`.


def build_merge_table(pieces: Sequence[str]) -> MergeTable:
    """Index every way to split each of `pieces`, which are in order of priority, into two others."""
    symbols = {piece: ord(piece) if len(piece) == 1 else _FIRST_PIECE + rank for rank, piece in enumerate(pieces)}
    keys, ranks = [0], [_NO_MERGE]
    for rank, piece in enumerate(pieces):
        if len(piece) == 1:
            keys.append(ord(piece) << _LOW_BITS | _NO_MERGE)
        for split in range(1, len(piece)):
            if (left := piece[:split]) in symbols and (right := piece[split:]) in symbols:
                keys.append(symbols[left] << _LOW_BITS | symbols[right])
        ranks += [rank] * (len(keys) - len(ranks))
    return MergeTable(build_key_index(np.array(keys, np.int64), _SLOTS_PER_PAIR), np.array(ranks, np.int32))


def apply_merges(table: MergeTable, characters: np.ndarray, word_lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each word's piece count, and the lengths of all pieces. Lengths are in characters, without the space."""
    piece_counts, piece_lengths = np.empty(len(word_lengths), np.int64), np.empty(len(characters), np.int64)
    symbols = np.empty((len(characters) + 3, len(_SYMBOL_COLUMNS)), np.int64)
    total = _write_pieces(table, characters, word_lengths, symbols, piece_counts, piece_lengths)
    return piece_counts, piece_lengths[:total]


@inline_function
def _find_rank(table: MergeTable, left: int, right: int) -> int:
    return table.ranks[np.uintp(find_row(table.pairs, left << _LOW_BITS | right))]


@inline_function
def _update_priority(table: MergeTable, symbols: np.ndarray, index: int | np.uintp) -> None:
    rank = _find_rank(table, symbols[index, _SYMBOL], symbols[np.uintp(symbols[index, _NEXT]), _SYMBOL])
    symbols[index, _PRIORITY] = rank << _LOW_BITS | np.int64(index)


@inline_function
def _merge_symbols(table: MergeTable, symbols: np.ndarray, end: int) -> None:
    """Merge the doubly linked list in `symbols`, whose rows 0 and `end` are sentinels."""
    for index in range(np.uintp(end)):
        _update_priority(table, symbols, index)
    while True:
        best = symbols[0, _PRIORITY]
        for index in range(np.uintp(1), np.uintp(end)):
            best = min(best, symbols[index, _PRIORITY])
        if best >> _LOW_BITS == _NO_MERGE:
            return
        left = np.uintp(best & (2**_LOW_BITS - 1))
        right = np.uintp(symbols[left, _NEXT])
        symbols[left, _SYMBOL], symbols[left, _NEXT] = _FIRST_PIECE + (best >> _LOW_BITS), symbols[right, _NEXT]
        symbols[np.uintp(symbols[right, _NEXT]), _PREVIOUS], symbols[right, _PRIORITY] = left, _NO_MERGE << _LOW_BITS
        _update_priority(table, symbols, left)
        _update_priority(table, symbols, np.uintp(symbols[left, _PREVIOUS]))


@low_optimization_kernel
def _write_pieces(
    table: MergeTable,
    characters: np.ndarray,
    word_lengths: np.ndarray,
    symbols: np.ndarray,
    piece_counts: np.ndarray,
    piece_lengths: np.ndarray,
) -> int:
    assume(symbols.shape[1] == _PRIORITY + 1)
    offset = total = 0
    for word in range(len(word_lengths)):
        end = word_lengths[word] + 2
        for index in range(end):
            symbols[np.uintp(index), _PREVIOUS], symbols[np.uintp(index), _NEXT] = index - 1, index + 1
        symbols[0, _SYMBOL], symbols[1, _SYMBOL], symbols[end, _SYMBOL] = _END_OF_WORD, _SPACE, _END_OF_WORD
        for index in range(2, end):
            symbols[np.uintp(index), _SYMBOL] = characters[np.uintp(offset)]
            offset += 1
        _merge_symbols(table, symbols, end)
        first, follows_unknown, index = total, False, 1
        while index < end:
            symbol, length = symbols[index, _SYMBOL], symbols[index, _NEXT] - max(index, 2)
            is_unknown = length == 1 and symbol < _FIRST_PIECE and _find_rank(table, symbol, _NO_MERGE) == _NO_MERGE
            if is_unknown and follows_unknown:  # A run of unknown characters is one piece.
                piece_lengths[total - 1] += 1
            elif length:
                piece_lengths[total] = length
                total += 1
            follows_unknown, index = is_unknown, symbols[index, _NEXT]
        piece_counts[word] = total - first
    return total
