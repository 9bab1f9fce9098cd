"""Scores the spelling neighbors that `neighbors.py` finds, and selects each query's best.

A neighbor can be another form of the query (a shared prefix), the head of a compound (a shared suffix), or its correct
spelling (a typo). Its score is the sum over these three relations of exp(coefficients[relation] . features).
"""

import numpy as np

from gensim_subword._util.unicode import MAX_WORD_LENGTH
from gensim_subword.kernels import neighbors as search
from gensim_subword.kernels.jit import inline_function, low_optimization_kernel, view_read_only
from gensim_subword.kernels.neighbors import NeighborIndex, SearchScratch
from gensim_subword.kernels.strings import MISSING, StringTable

RELATION_COUNT = FEATURE_COUNT = 3
PREFIX_RELATION, SUFFIX_RELATION, TYPO_RELATION = range(RELATION_COUNT)
BIAS, LOG_OVERLAP, LOG_COUNT = range(FEATURE_COUNT)

_NO_INDICES = np.zeros(0, np.int64)


def find_top_neighbors(
    table: StringTable,
    index: NeighborIndex,
    log_counts: np.ndarray,
    coefficients: np.ndarray,
    text: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    top_k: int,
    insertion_indices: np.ndarray = _NO_INDICES,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ranks and scores of the `top_k` best neighbors of each query `text[starts[i]:ends[i]]`.

    Each row is sorted by descending score, and padded with MISSING and 0. `insertion_indices`, if given, has each
    query's index in the only row of `index.orders`.
    """
    ranks, scores = np.empty((len(starts), top_k), np.int32), np.zeros((len(starts), top_k), np.float32)
    scratch = search.allocate_search_scratch(MAX_WORD_LENGTH)
    queries = text, starts, ends, insertion_indices
    _write_top_neighbors(table, index, log_counts, coefficients, queries, scratch, ranks, scores)
    return ranks, scores


def find_vocabulary_neighbors(
    table: StringTable,
    index: NeighborIndex,
    log_counts: np.ndarray,
    coefficients: np.ndarray,
    queries: slice,
    top_k: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Run `find_top_neighbors` on the words `index.orders[0, queries]`, in an index without a backward order.

    That skips the binary searches, which are memory-bound in a large vocabulary.
    """
    rows, sorted_indices = index.rows[index.orders[0, queries]], np.arange(queries.start, queries.stop)
    text, starts, ends = view_read_only(table.text), table.offsets[rows], table.offsets[rows + 1]
    return find_top_neighbors(table, index, log_counts, coefficients, text, starts, ends, top_k, sorted_indices)


@inline_function
def _compute_log_overlap(matches: np.ndarray, match: int, relation: int) -> float:
    """Return the log of the fraction of both words that `relation` explains, or -inf if it does not apply."""
    if relation == TYPO_RELATION:
        distance = matches[match, search.DISTANCE]
        return -np.inf if distance == search.DISTANCE_CAP else -distance / matches[match, search.QUERY_LENGTH]
    total_length = matches[match, search.LENGTH] + matches[match, search.QUERY_LENGTH]
    shared = matches[match, search.SHARED_PREFIX + relation]
    return -np.inf if 4 * shared <= total_length else np.log(2 * shared / total_length)


@inline_function
def _score_match(matches: np.ndarray, match: int, log_counts: np.ndarray, coefficients: np.ndarray) -> np.float32:
    score = 0.0
    for relation in range(len(coefficients)):
        overlap = _compute_log_overlap(matches, match, relation)
        if overlap > -np.inf:
            exponent = coefficients[relation, BIAS] + coefficients[relation, LOG_OVERLAP] * overlap
            score += np.exp(exponent + coefficients[relation, LOG_COUNT] * log_counts[matches[match, search.WORD]])
    return np.float32(score)  # Rounded, so that the last bit does not decide a tie.


@low_optimization_kernel
def _write_top_neighbors(
    table: StringTable,
    index: NeighborIndex,
    log_counts: np.ndarray,
    coefficients: np.ndarray,
    queries: tuple[np.ndarray, ...],
    scratch: SearchScratch,
    ranks: np.ndarray,
    scores: np.ndarray,
) -> None:
    text, starts, ends, insertion_indices = queries
    for query in range(len(starts)):
        start, end = starts[query], ends[query]
        if len(insertion_indices):
            forward = backward = insertion_indices[query]
        else:
            forward = search.find_insertion_index(table, index, text, start, end, 0)
            backward = search.find_insertion_index(table, index, text, start, end, 1)
        for column in range(ranks.shape[1]):
            ranks[query, column] = MISSING
        for match in range(search.find_neighbors(table, index, text, start, end, (forward, backward), scratch)):
            score = _score_match(scratch.matches, match, log_counts, coefficients)
            column = ranks.shape[1] - 1
            if score > scores[query, column]:  # Insertion sort.
                while column > 0 and scores[query, column - 1] < score:
                    ranks[query, column], scores[query, column] = ranks[query, column - 1], scores[query, column - 1]
                    column -= 1
                ranks[query, column], scores[query, column] = scratch.matches[match, search.WORD], score
