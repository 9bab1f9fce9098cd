"""`SubwordNames`: the names of rows of the subword matrix, as flat arrays without a hash table."""

from typing import NamedTuple

import numpy as np

from gensim_subword._util.arrays import gather_ragged
from gensim_subword.kernels.strings import UNNAMED


class SubwordNames(NamedTuple):
    """Name `i` is `text[offsets[i]:offsets[i + 1]]`, with its boundary flags and tag in `kinds[i]`."""

    text: np.ndarray
    offsets: np.ndarray
    kinds: np.ndarray

    def take(self, entries: np.ndarray) -> "SubwordNames":
        offsets, byte_indices = gather_ragged(self.offsets, entries)
        return SubwordNames(self.text[byte_indices], offsets, self.kinds[entries])

    def sort_entries(self, entries: np.ndarray) -> np.ndarray:
        """Sort `entries` by text and kind. In order of first occurrence, adjacent names would spell their word."""
        text, starts, ends = self.text.tobytes(), self.offsets[entries].tolist(), self.offsets[entries + 1].tolist()
        texts = np.array([text[start:end] for start, end in zip(starts, ends, strict=True)], "S")
        return entries[np.lexsort((self.kinds[entries], texts))]


def create_unnamed(count: int) -> SubwordNames:
    return SubwordNames(np.zeros(0, np.uint8), np.zeros(count + 1, np.int64), np.full(count, UNNAMED, np.uint8))
