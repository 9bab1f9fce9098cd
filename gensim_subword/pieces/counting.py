"""Counts the distinct subwords of segmented words, from which `SubwordVocabulary` selects those that get a row.

Each thread counts a range of consecutive batches in its own hash table. The tables are then merged in order, so the
subwords are in order of first occurrence for any number of threads.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import batched, repeat
from typing import NamedTuple

import numpy as np

from gensim_subword._util.threads import map_in_threads
from gensim_subword.kernels import strings
from gensim_subword.kernels.pieces import (
    COUNT_COLUMNS,
    TOKEN_COUNT,
    WORD_COUNT,
    PieceRules,
    add_pieces_to_table,
    count_pieces,
)
from gensim_subword.pieces.names import SubwordNames, create_unnamed
from gensim_subword.segmenters.base import Segmentation

_MAX_COUNTERS = 8
"""With more, merging their tables on one thread would take longer than the counting."""
_BATCHES_PER_ROUND = 8
"""The threads are joined after this many batches each, which keeps Ctrl-C responsive."""


class SubwordCounts(NamedTuple):
    """`word_counts` and `rare_token_counts` have an element for each of `names`."""

    names: SubwordNames
    word_counts: np.ndarray
    """The number of keys and rare words that contain the subword, other than as their word token."""
    rare_token_counts: np.ndarray
    """The total corpus count of the rare words that contain it."""
    key_subword_count: int
    """This many of the first `names` occur in a key."""
    span_entries: list[tuple[np.ndarray, np.ndarray]]
    """For each batch, its spans' entries in one thread's table, and the indices of that table's entries in `names`."""

    def get_span_rows(self, batch: int, rows: np.ndarray) -> np.ndarray:
        """Return the row of each span of a batch, given the `rows` of `names`. That of an unused span is arbitrary."""
        entries, indices = self.span_entries[batch]
        return rows.take(indices.take(entries)) if len(indices) else entries


class _Batch(NamedTuple):
    segmentation: Segmentation
    rules: PieceRules
    token_counts: np.ndarray
    """The corpus count of each rare word, or 0 for each key."""


class _Counter:
    """A table of subwords and their counts."""

    def __init__(self, capacity: int) -> None:
        self._table = strings.build_table(*create_unnamed(0), capacity, 8 * capacity)
        self._counts = np.zeros((capacity, len(COUNT_COLUMNS)), np.int64)
        self._word_count = 0
        self.span_entries: list[np.ndarray] = []

    def __len__(self) -> int:
        return int(self._table.size[0])

    @property
    def names(self) -> SubwordNames:
        return SubwordNames(*strings.get_table_entries(self._table))

    def get_column(self, column: int) -> np.ndarray:
        return self._counts[: len(self), column]

    def _grow_table(self) -> None:
        self._table = strings.grow_table(self._table)
        self._counts = np.pad(self._counts, ((0, len(self._table.kinds) - len(self._counts)), (0, 0)))

    def add_batch(self, batch: _Batch) -> None:
        segmentation, rules, token_counts = batch
        entries, word = np.zeros(len(segmentation.spans) + 1, np.int32), 0
        while (word := add_pieces_to_table(*segmentation, rules, word, self._table, entries)) < len(token_counts):
            self._grow_table()
        count_pieces(segmentation.bounds, entries, token_counts, self._word_count, self._counts)
        self._word_count += len(token_counts)
        self.span_entries.append(entries)

    def merge_counter(self, other: "_Counter") -> np.ndarray:
        """Add the counts of `other`, and return the entry here of each of its subwords."""
        entries = np.empty(len(other), np.int32)
        while not strings.add_entries(self._table, *other.names, entries):
            self._grow_table()
        for column in (WORD_COUNT, TOKEN_COUNT):
            self.get_column(column)[entries] += other.get_column(column)
        return entries


def _count_in_threads(batches: Sequence[_Batch], workers: int) -> list[_Counter]:
    parts = list(batched(batches, math.ceil(len(batches) / min(workers, _MAX_COUNTERS)) or 1))
    counters = [_Counter(sum(len(batch.token_counts) for batch in part) + 1) for part in parts]

    def count_round(first: int, thread: int) -> None:
        for batch in parts[thread][first : first + _BATCHES_PER_ROUND]:
            counters[thread].add_batch(batch)

    for first in range(0, max(map(len, parts), default=0), _BATCHES_PER_ROUND):
        map_in_threads(partial(count_round, first), range(len(parts)), len(parts))
    return counters


def count_subwords(
    keys: Sequence[Segmentation], rare: Sequence[Segmentation], rare_counts: np.ndarray, rules: PieceRules, workers: int
) -> SubwordCounts:
    """Count the subwords and word tokens of `keys`, and the subwords of the `rare` words, both given in batches."""
    key_batches = [_Batch(batch, rules, np.zeros(len(batch.bounds) - 1, np.int64)) for batch in keys]
    token_counts = np.split(
        rare_counts.astype(np.int64), np.cumsum([len(batch.bounds) - 1 for batch in rare], dtype=int)
    )
    rare_batches = list(map(_Batch, rare, repeat(rules._replace(word_token=False)), token_counts))
    groups = [_count_in_threads(batches, workers) for batches in (key_batches, rare_batches)]
    total, sizes = _Counter(sum(len(counter) for group in groups for counter in group) + 1), []
    span_entries: list[tuple[np.ndarray, np.ndarray]] = []
    for group in groups:
        for counter in group:
            span_entries += zip(counter.span_entries, repeat(total.merge_counter(counter)))
        sizes.append(len(total))
    return SubwordCounts(
        total.names, total.get_column(WORD_COUNT), total.get_column(TOKEN_COUNT), sizes[0], span_entries
    )
