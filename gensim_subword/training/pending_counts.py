"""The counts of words below `min_count`, which carry over from one `build_vocab` call to the next update.

They belong to the model, not to its vectors, and are keyed by 64-bit digests, so no file contains these words' text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gensim_subword._util.strings import take_tokens
from gensim_subword.config import MAX_PENDING_WORDS
from gensim_subword.training.digests import compute_digests


@dataclass(frozen=True)
class PendingCounts:
    """A table of at most MAX_PENDING_WORDS words, from the least to the most recently seen. The first are evicted."""

    digests: np.ndarray
    counts: np.ndarray

    def pop_words(self, words: Sequence[Any]) -> tuple[Self, np.ndarray]:
        """Return a table without `words`, and their counts, which are 0 for unknown words."""
        counts = np.zeros(len(words), np.int64)
        if not len(self.digests):
            return self, counts
        _, entries, found = np.intersect1d(self.digests, compute_digests(words), return_indices=True)
        counts[found] = self.counts[entries]
        return type(self)(np.delete(self.digests, entries), np.delete(self.counts, entries)), counts

    def add_words(self, words: Sequence[Any], counts: np.ndarray) -> Self:
        """Return a table with the most frequent of the new `words`. One corpus can fill only half of the table."""
        selected = np.sort(np.argsort(counts, kind="stable")[-(MAX_PENDING_WORDS // 2) :])
        order = np.argsort(counts[selected], kind="stable")
        digests = np.append(self.digests, compute_digests(take_tokens(words, selected))[order])
        counts = np.append(self.counts, counts[selected][order])
        return type(self)(digests[-MAX_PENDING_WORDS:], counts[-MAX_PENDING_WORDS:])

    def to_state(self) -> dict[str, np.ndarray]:
        return {"digests": self.digests, "counts": self.counts}

    @classmethod
    def from_state(cls, state: dict[str, np.ndarray]) -> Self:
        return cls(state["digests"], state["counts"])


NO_PENDING_COUNTS = PendingCounts(np.zeros(0, np.int64), np.zeros(0, np.int64))
