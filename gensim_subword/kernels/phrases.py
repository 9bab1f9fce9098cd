"""Joins pairs of token ids into phrases from left to right, and renumbers the types in order of first occurrence."""

from typing import NamedTuple

import numpy as np

from gensim_subword.kernels.jit import low_optimization_kernel
from gensim_subword.kernels.strings import MISSING
from gensim_subword.kernels.trie import ABSENT, KeyIndex, find_row
from gensim_subword.kernels.windows import SENTENCE_END

ID_BITS = 32


class PairTable(NamedTuple):
    pairs: KeyIndex  # A key has the first id above ID_BITS, and the second below.
    phrase_ids: np.ndarray  # For each row of `pairs`.


class Renumbering(NamedTuple):
    new_ids: np.ndarray  # For each old id, or MISSING if it has not occurred yet.
    old_ids: np.ndarray  # For each of the `type_count[0]` new ids.
    type_count: np.ndarray


@low_optimization_kernel
def join_pairs(
    table: PairTable, ids: np.ndarray, start: int, renumbering: Renumbering, out: np.ndarray
) -> tuple[int, int]:
    """Fill `out` from `ids[start:]` until either ends. Return the next `start`, and the number of ids written."""
    new_ids, old_ids, type_count = renumbering
    count = 0
    while start < len(ids) and count < len(out):
        token = ids[start]
        start += 1
        if token != SENTENCE_END:
            row = find_row(table.pairs, np.int64(token) << ID_BITS | ids[start]) if start < len(ids) else ABSENT
            if row != ABSENT:
                token = table.phrase_ids[row]
                start += 1
            if new_ids[token] == MISSING:
                new_ids[token], old_ids[type_count[0]] = type_count[0], token
                type_count[0] += 1
            token = new_ids[token]
        out[count] = token
        count += 1
    return start, count
