"""The keys whose vectors contribute to an out-of-vocabulary (OOV) word with a similar spelling.

This module builds the index that `kernels.neighbors` searches. It has two parts: the keys sorted forwards and
backwards, which finds shared prefixes and suffixes, and a hash table of their deletions, which finds misspellings.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gensim_subword import config
from gensim_subword._util.threads import WORDS_PER_BATCH, map_batches, map_in_threads
from gensim_subword._util.unicode import MAX_WORD_LENGTH
from gensim_subword.kernels.lookup import NeighborWeighting
from gensim_subword.kernels.neighbor_scores import FEATURE_COUNT, RELATION_COUNT
from gensim_subword.kernels.neighbors import NeighborIndex, allocate_search_scratch, index_deletions
from gensim_subword.kernels.strings import MISSING, StringTable

_SORT_KEY_BYTES = 32
_BUCKETS_PER_WORD = 2
_EXTRA_BUCKETS_PER_FREQUENT_WORD = 8
_FREQUENT_WORD_COUNT = 2**15

NO_INDEX = NeighborIndex(
    np.zeros(0, np.int32), np.zeros((2, 0), np.int32), np.zeros(2, np.int32), np.zeros(0, np.uint32)
)
NO_WEIGHTING = NeighborWeighting(np.zeros(0, np.float32), np.zeros((RELATION_COUNT, FEATURE_COUNT)), 0.0, 1.0)


def _build_sort_keys(table: StringTable, rows: np.ndarray, backward: bool) -> np.ndarray:
    """Return the first bytes of each row's text, or of its reverse, as zero-padded strings of fixed length."""
    starts, ends = table.offsets[rows], table.offsets[rows + 1]
    text = np.pad(table.text[::-1] if backward else table.text, (0, _SORT_KEY_BYTES))
    keys = sliding_window_view(text, _SORT_KEY_BYTES)[len(table.text) - ends if backward else starts]
    masks_by_length = np.tri(_SORT_KEY_BYTES + 1, _SORT_KEY_BYTES, -1, np.uint8)
    keys *= masks_by_length.take(ends - starts, axis=0, mode="clip")
    return keys.view(f"S{_SORT_KEY_BYTES}").ravel()


def build_sorted_index(table: StringTable, rows: np.ndarray, has_suffixes: bool) -> NeighborIndex:
    """Index the prefixes and optionally the suffixes of `rows`, which are in order of descending frequency."""
    is_long = table.offsets[rows + 1] - table.offsets[rows] > _SORT_KEY_BYTES

    def sort_words(backward: bool) -> np.ndarray:
        def get_bytes(word: int) -> bytes:
            text = table.text[table.offsets[rows[word]] : table.offsets[rows[word] + 1]].tobytes()
            return text[::-1] if backward else text

        # Python sorts the few long words first. The stable sort keeps that order where their truncated keys are equal.
        long_words = sorted(np.flatnonzero(is_long).tolist(), key=get_bytes)
        words = np.append(np.flatnonzero(~is_long), long_words).astype(np.int32)
        return words[np.argsort(_build_sort_keys(table, rows[words], backward), kind="stable")]

    directions = (False, True) if has_suffixes else (False,)
    return NO_INDEX._replace(rows=rows, orders=np.stack(map_in_threads(sort_words, directions, len(directions))))


def add_edit_index(table: StringTable, index: NeighborIndex) -> NeighborIndex:
    """Extend `index` to find words within two edits. One pass counts each bucket's entries, and a second fills it."""
    word_count = len(index.rows)
    scratch = allocate_search_scratch(MAX_WORD_LENGTH)
    extra_buckets = _EXTRA_BUCKETS_PER_FREQUENT_WORD * min(word_count, _FREQUENT_WORD_COUNT)
    index = index._replace(buckets=np.zeros(_BUCKETS_PER_WORD * word_count + extra_buckets + 2, np.int32))

    def index_batch(batch: slice) -> None:
        # Buckets fill from their ends, so starting with the rarest word puts the most frequent one first.
        index_deletions(table, index, word_count - batch.stop, word_count - batch.start, scratch)

    map_batches(index_batch, word_count, WORDS_PER_BATCH, 1)
    np.cumsum(index.buckets, out=index.buckets)
    if index.buckets[-1]:
        index = index._replace(entries=np.empty(index.buckets[-1], np.uint32))
        map_batches(index_batch, word_count, WORDS_PER_BATCH, 1)
    return index


@dataclass(frozen=True)
class SpellingNeighbors:
    """Row `rows[i]` is named after neighbor `i`, and holds its vector. The most frequent neighbors come first."""

    rows: np.ndarray
    weighting: NeighborWeighting
    index_cache: list[NeighborIndex] = field(default_factory=list)

    @classmethod
    def from_counts(cls, rows: np.ndarray, counts: np.ndarray, has_attention: bool = False) -> Self:
        """Create the neighbors from each key's word token and count. MISSING and repeated `rows` are dropped."""
        order = np.argsort(-counts, kind="stable")
        order = order[rows[order] != MISSING]
        first_occurrences = np.unique(rows[order], return_index=True)[1]
        order = order[np.sort(first_occurrences)]
        log_counts = np.log(np.maximum(counts[order], 1) / config.NEIGHBOR_REFERENCE_COUNT).astype(np.float32)
        weight = config.OOV_SUBWORD_WEIGHT_WITH_ATTENTION if has_attention else config.OOV_SUBWORD_WEIGHT
        return cls(rows[order], NeighborWeighting(log_counts, np.array(config.NEIGHBOR_COEFFICIENTS), 1.0, weight))

    def get_index(self, table: StringTable) -> NeighborIndex:
        """Return the search index, which is built on first use."""
        if not self.index_cache:
            self.index_cache[:] = [add_edit_index(table, build_sorted_index(table, self.rows, has_suffixes=True))]
        return self.index_cache[0]

    def merge(self, other: "SpellingNeighbors") -> "SpellingNeighbors":
        """Return these neighbors, followed by the new ones of `other`."""
        is_new = ~np.isin(other.rows, self.rows, kind="table")
        if not is_new.any():
            return self
        log_counts = np.append(self.weighting.log_counts, other.weighting.log_counts[is_new])
        weighting = self.weighting._replace(log_counts=log_counts)
        return SpellingNeighbors(np.append(self.rows, other.rows[is_new]), weighting)

    def to_state(self) -> dict[str, Any]:
        keys = ("rows", "log_counts", "coefficients", "gain", "kept")
        return dict(zip(keys, (self.rows, *self.weighting), strict=True))

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        # Copy the arrays, because read-only memory maps would make Numba compile another specialization.
        rows, log_counts, coefficients = (np.array(state[key]) for key in ("rows", "log_counts", "coefficients"))
        return cls(rows, NeighborWeighting(log_counts, coefficients, float(state["gain"]), float(state["kept"])))
