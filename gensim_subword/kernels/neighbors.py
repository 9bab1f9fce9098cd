"""Finds a query's spelling neighbors: vocabulary words that share a prefix or suffix with it, or are two edits away.

The first two kinds are adjacent to the query when the vocabulary is sorted by spelling, forward and backward. The
third kind shares a deletion variant with it: a string left by deleting characters (Bocek, Hunt and Stiller 2007).
"""

from typing import NamedTuple

import numpy as np

from gensim_subword.kernels.jit import inline_function, low_optimization_kernel
from gensim_subword.kernels.simd import prefetch
from gensim_subword.kernels.spans import is_continuation_byte
from gensim_subword.kernels.strings import HASH_MULTIPLIER, StringTable

MAX_CANDIDATES = 96
WORD, SHARED_PREFIX, SHARED_SUFFIX, DISTANCE, LENGTH, QUERY_LENGTH = _MATCH_COLUMNS = range(6)
"""Columns of a match: the rank of the neighbor, its edit distance, and four lengths in characters."""
DISTANCE_CAP = 3

_QUERY, _CANDIDATE = range(2)
_SCAN_RADIUS = 6
"""Words examined on each side of the query in each sort order."""
_MIN_LENGTH_ONE_DELETION, _MAX_LENGTH_ONE_DELETION = 3, 32
_MIN_LENGTH_TWO_DELETIONS, _MAX_LENGTH_TWO_DELETIONS = 6, 16
"""A shorter word would match unrelated words, and a longer one has too many variants."""
_MAX_VARIANTS = 160
_MAX_WORDS_WITH_TWO_DELETIONS = 2**15
"""Only the most frequent words are indexed under pairs of deletions, which bounds the memory."""
_MAX_BUCKET_SCAN = 64
_HASH_POWERS = np.cumprod([1] + [HASH_MULTIPLIER] * _MAX_LENGTH_ONE_DELETION, dtype=np.int64)


class NeighborIndex(NamedTuple):
    """Words are identified by their frequency rank."""

    rows: np.ndarray  # For each rank, the `StringTable` entry that spells the word.
    orders: np.ndarray  # A row of ranks sorted by spelling, and optionally one sorted by backward spelling.
    buckets: np.ndarray  # Offsets into `entries`, by the hash of a deletion variant.
    entries: np.ndarray  # A rank in the low bits, and more bits of the hash above it.


class SearchScratch(NamedTuple):
    characters: np.ndarray  # Two rows: _QUERY and _CANDIDATE.
    prefix_hashes: np.ndarray
    variant_hashes: np.ndarray
    matches: np.ndarray


def allocate_search_scratch(max_word_length: int) -> SearchScratch:
    return SearchScratch(
        np.empty((2, max_word_length), np.int32),
        np.zeros(len(_HASH_POWERS), np.int64),
        np.empty(_MAX_VARIANTS, np.int64),
        np.empty((MAX_CANDIDATES, len(_MATCH_COLUMNS)), np.int32),
    )


@inline_function
def _decode_word(text: np.ndarray, start: int, end: int, characters: np.ndarray, side: int) -> int:
    """Write each character's UTF-8 bytes as one integer to `characters[side]`, and return the character count."""
    count = character = 0
    for offset in range(np.uintp(start), np.uintp(end)):
        is_continuation = is_continuation_byte(text[offset])
        count += not is_continuation
        character = (character << 8) * is_continuation | text[offset]
        characters[side, np.uintp(max(min(count, characters.shape[1]) - 1, 0))] = character
    return min(count, characters.shape[1])


@inline_function
def _decode_entry(table: StringTable, row: int, characters: np.ndarray, side: int) -> int:
    return _decode_word(table.text, table.offsets[row], table.offsets[row + 1], characters, side)


@inline_function
def _extend_hash(prefix_hashes: np.ndarray, hashed: int, start: int, end: int) -> int:
    """Extend the polynomial hash `hashed` by the query's characters from `start` to `end`."""
    return (hashed - prefix_hashes[start]) * _HASH_POWERS[end - start] + prefix_hashes[end]


@inline_function
def _hash_variants(scratch: SearchScratch, length: int, max_deletions: int) -> int:
    """Write the hashes of the query and of its deletion variants, and return their number."""
    if length < _MIN_LENGTH_ONE_DELETION or length > _MAX_LENGTH_ONE_DELETION:
        return 0
    prefix_hashes, hashes = scratch.prefix_hashes, scratch.variant_hashes
    for index in range(length):
        prefix_hashes[index + 1] = prefix_hashes[index] * HASH_MULTIPLIER + scratch.characters[_QUERY, index]
    hashes[0], count = prefix_hashes[length], 1
    deletes_twice = max_deletions > 1 and _MIN_LENGTH_TWO_DELETIONS <= length <= _MAX_LENGTH_TWO_DELETIONS
    for first in range(length):
        hashes[count] = _extend_hash(prefix_hashes, prefix_hashes[first], first + 1, length)
        count += 1
        for second in range(first + 1, length if deletes_twice else 0):
            partial_hash = _extend_hash(prefix_hashes, prefix_hashes[first], first + 1, second)
            hashes[count] = _extend_hash(prefix_hashes, partial_hash, second + 1, length)
            count += 1
    for index in range(count):
        hashes[index] = (hashes[index] ^ (hashes[index] >> 32 & 0xFFFFFFFF)) * HASH_MULTIPLIER
    return count


@inline_function
def _get_bucket(index: NeighborIndex, hashed: int) -> int:
    return (((hashed >> 33) & 0x7FFFFFFF) * (len(index.buckets) - 1)) >> 31


@inline_function
def _get_rank_mask(index: NeighborIndex) -> int:
    mask = 1
    while mask < len(index.rows):
        mask = 2 * mask + 1
    return mask


@low_optimization_kernel
def index_deletions(table: StringTable, index: NeighborIndex, first: int, stop: int, scratch: SearchScratch) -> None:
    """Run one pass of a counting sort over the deletion variants of the ranks from `first` to `stop`.

    If `index.entries` is empty, count each bucket's size. Otherwise `index.buckets` must hold the buckets' ends, and
    each bucket is filled from its end.
    """
    mask, hashes = _get_rank_mask(index), scratch.variant_hashes
    for word in range(stop - 1, first - 1, -1):
        length = _decode_entry(table, index.rows[word], scratch.characters, _QUERY)
        count = _hash_variants(scratch, length, 2 if word < _MAX_WORDS_WITH_TWO_DELETIONS else 1)
        for variant in range(count):
            prefetch(index.buckets, _get_bucket(index, hashes[variant]))
        for variant in range(count):
            bucket = _get_bucket(index, hashes[variant])
            if len(index.entries):
                index.buckets[bucket] -= 1
                index.entries[index.buckets[bucket]] = hashes[variant] & ~mask | word
            else:
                index.buckets[bucket] += 1


@inline_function
def _sorts_before(table: StringTable, row: int, text: np.ndarray, start: int, end: int, backward: int) -> bool:
    """Return whether the entry `row` sorts before `text[start:end]`, with both read forward or `backward`."""
    row_start, row_end = table.offsets[row], table.offsets[row + 1]
    for offset in range(min(end - start, row_end - row_start)):
        row_byte = table.text[np.uintp(row_end - 1 - offset if backward else row_start + offset)]
        query_byte = text[np.uintp(end - 1 - offset if backward else start + offset)]
        if row_byte != query_byte:
            return row_byte < query_byte
    return row_end - row_start < end - start


@inline_function
def find_insertion_index(
    table: StringTable, index: NeighborIndex, text: np.ndarray, start: int, end: int, backward: int
) -> int:
    """Return where `text[start:end]` belongs in `index.orders[backward]`, by binary search."""
    low, high = 0, len(index.rows)
    while low < high:
        middle = (low + high) // 2
        if _sorts_before(table, index.rows[index.orders[backward, middle]], text, start, end, backward):
            low = middle + 1
        else:
            high = middle
    return low


@inline_function
def _is_transposition(characters: np.ndarray, query_index: int, candidate_index: int) -> bool:
    is_first_moved = characters[_QUERY, query_index] == characters[_CANDIDATE, candidate_index + 1]
    return is_first_moved & (characters[_QUERY, query_index + 1] == characters[_CANDIDATE, candidate_index])


@inline_function
def _compute_distance(characters: np.ndarray, start: int, size: int, other_size: int) -> int:
    """Return the edit distance, up to DISTANCE_CAP, of two substrings from `start` that differ at both ends.

    `size` is the query's substring length and `other_size` the candidate's. A transposition is one edit.
    """
    if max(size, other_size) <= 1:
        return max(size, other_size)
    if size == other_size == 2 and _is_transposition(characters, start, start):
        return 1
    if max(size, other_size) == 2:
        return 2
    # A distance of 2 needs one edit at each end. The pairs are the characters that an edit consumes from each side.
    for head, other_head in ((1, 0), (0, 1), (1, 1), (2, 2)):
        for tail, other_tail in ((1, 0), (0, 1), (1, 1), (2, 2)):
            inner_size = size - head - tail
            if inner_size < 0 or inner_size != other_size - other_head - other_tail:
                continue
            if head == 2 and not _is_transposition(characters, start, start):
                continue
            if tail == 2 and not _is_transposition(characters, start + size - 2, start + other_size - 2):
                continue
            for index in range(start, start + inner_size):
                if characters[_QUERY, index + head] != characters[_CANDIDATE, index + other_head]:
                    break
            else:
                return 2
    return DISTANCE_CAP


@inline_function
def _write_match(
    table: StringTable, index: NeighborIndex, word: int, length: int, scratch: SearchScratch, count: int
) -> bool:
    """Compare `word` with the query in `matches[count]`. Return False if it is listed already or equals the query."""
    characters, matches = scratch.characters, scratch.matches
    is_listed = False
    for match in range(np.uintp(count)):
        is_listed |= matches[match, WORD] == word
    if is_listed:
        return False
    other_length = _decode_entry(table, index.rows[word], characters, _CANDIDATE)
    limit, prefix, suffix = min(length, other_length), 0, 0
    while prefix < limit and characters[_QUERY, prefix] == characters[_CANDIDATE, prefix]:
        prefix += 1
    while (
        suffix < limit and characters[_QUERY, length - 1 - suffix] == characters[_CANDIDATE, other_length - 1 - suffix]
    ):
        suffix += 1
    shared, distance = min(prefix + suffix, limit), DISTANCE_CAP
    if abs(length - other_length) < DISTANCE_CAP:
        distance = _compute_distance(characters, prefix, length - shared, other_length - shared)
    matches[count, WORD], matches[count, DISTANCE] = word, distance
    matches[count, SHARED_PREFIX], matches[count, SHARED_SUFFIX] = prefix, suffix
    matches[count, LENGTH], matches[count, QUERY_LENGTH] = other_length, length
    return distance > 0


@inline_function
def find_neighbors(
    table: StringTable,
    index: NeighborIndex,
    text: np.ndarray,
    start: int,
    end: int,
    insertion_indices: tuple[int, int],
    scratch: SearchScratch,
) -> int:
    """Fill `scratch.matches` with the neighbors of the query `text[start:end]`, and return their number."""
    matches, hashes, count = scratch.matches, scratch.variant_hashes, 0
    length = _decode_word(text, start, end, scratch.characters, _QUERY)
    variant_count = _hash_variants(scratch, length, 2) if len(index.entries) else 0
    for variant in range(variant_count):
        prefetch(index.buckets, _get_bucket(index, hashes[variant]))
    for backward in range(len(index.orders)):
        for first, step in ((insertion_indices[backward] - 1, -1), (insertion_indices[backward], 1)):
            for position in range(first, min(max(first + step * _SCAN_RADIUS, -1), len(index.rows)), step):
                if _write_match(table, index, index.orders[backward, position], length, scratch, count):
                    shared = matches[count, SHARED_PREFIX + backward]
                    if 3 * shared <= length:  # More distant words share no more.
                        break
                    count += 4 * shared > length + matches[count, LENGTH]  # Over half of both words is shared.
    for variant in range(variant_count):
        prefetch(index.entries, index.buckets[_get_bucket(index, hashes[variant])])
    mask = _get_rank_mask(index)
    for variant in range(variant_count):
        bucket, hash_bits = _get_bucket(index, hashes[variant]), hashes[variant] & 0xFFFFFFFF & ~mask
        first = index.buckets[bucket]
        for entry in range(first, min(index.buckets[bucket + 1], first + _MAX_BUCKET_SCAN)):
            if index.entries[entry] & ~mask == hash_bits and count < MAX_CANDIDATES:
                is_new = _write_match(table, index, index.entries[entry] & mask, length, scratch, count)
                count += is_new and matches[count, DISTANCE] < DISTANCE_CAP
    return count
