"""Vectors, subword rows and coverage scores for any query.

A vocabulary word has its row of `wv.vectors`. Any other query is normalized first. The model's preprocessor turns it
into any number of words, and each word becomes a key that differs from it only in case or optional vowel marks, if
there is one. The remaining out-of-vocabulary (OOV) words take the vocabulary's usual case, and are segmented and
composed from `wv.subwords`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gensim_subword._util.arrays import compute_offsets, normalize_rows
from gensim_subword._util.casing import fold_case, get_lowercase_forms
from gensim_subword._util.threads import WORDS_PER_BATCH, map_batches
from gensim_subword._util.unicode import MAX_WORD_LENGTH, normalize_nfc, remove_optional_marks
from gensim_subword.kernels.composition import WordSubwordIndex
from gensim_subword.pieces.coverage import compute_coverage, compute_hashed_coverage
from gensim_subword.pieces.edit_tracking import Space
from gensim_subword.pieces.index import concatenate_indexes, take_words
from gensim_subword.segmenters.base import Segmentation
from gensim_subword.vectors.keys import KeyCache
from gensim_subword.vectors.mutation import detect_space
from gensim_subword.vectors.store import (
    VectorStore,
    find_key_index,
    find_word_indices,
    get_key_cache,
    get_subword_index,
    take_snapshot,
)

_MIN_MARKED_FRACTION = 0.2
"""OOV words keep their optional marks if this fraction of the vocabulary has some, and so has trained such subwords."""


def _find_case_variant(wv: VectorStore, cache: KeyCache, word: str) -> str | None:
    """Return the first key that differs from `word` only in case, preferring the likeliest reading of `I`."""
    variants = cache.list_case_variants(word)
    keys = {index: key for key in variants if (index := find_key_index(wv, key)) >= 0}
    if len(keys) < 2:
        return next(iter(keys.values()), None)

    def get_rank(index: int) -> tuple[bool, int]:
        return get_lowercase_forms(keys[index], cache.casing.is_turkish)[0] != variants[0], index

    return keys[min(keys, key=get_rank)]


def _normalize_marks(wv: VectorStore, word: str) -> str:
    """Return `word` with the optional marks that it has as a key, or without any if the vocabulary rarely has them."""
    cache = get_key_cache(wv)
    unmarked = word if word.isalpha() else remove_optional_marks(word)
    marked_keys = [key for key in cache.keys_by_unmarked.get(unmarked.lower(), ()) if key in wv.key_to_index]
    if (unmarked == word and not marked_keys) or _find_case_variant(wv, cache, word):
        return word
    if _find_case_variant(wv, cache, unmarked):
        return unmarked
    if marked_keys:  # Prefer the key that lacks the fewest marks of the query, and then the most frequent.
        return min(marked_keys, key=lambda key: ((Counter(word) - Counter(key)).total(), wv.key_to_index[key]))
    return word if len(cache.keys_by_unmarked) > _MIN_MARKED_FRACTION * cache.key_count else unmarked


def _normalize_spelling(wv: VectorStore, word: str) -> str:
    """Return the spelling to look up for a `word` that is not a key, or "" if it must not get a vector."""
    vocabulary = wv.subwords.vocabulary
    if vocabulary.is_hashed:
        return word
    word = normalize_nfc(word)
    if not (word.isascii() or vocabulary.ignores_spelling):
        word = _normalize_marks(wv, word)
        if word in wv.key_to_index:
            return word
    if vocabulary.is_unsegmented(word):
        return word
    if vocabulary.ignores_spelling:
        # The substring fallback would otherwise compose an unknown identifier from shorter identifiers.
        return word if [piece.text for piece in vocabulary.segmenter.segment(word)] != [word] else ""
    cache = get_key_cache(wv)
    if word.islower() and not cache.casing.upper and fold_case(word) not in cache.keys_by_fold:  # The common case.
        return word
    return _find_case_variant(wv, cache, word) or cache.casing.normalize_case(word)


def normalize_word(wv: VectorStore, word: Any) -> list[Any]:
    """Like `normalize_query`, for a `word` that must not be split."""
    if not isinstance(word, str):
        return [word]
    return [spelling] if (spelling := _normalize_spelling(wv, word)) else []


def normalize_query(wv: VectorStore, query: Any) -> list[Any]:
    """Return the words, possibly none, whose mean vector represents a `query` that is not a key."""
    preprocessor = wv.subwords.vocabulary.preprocessor
    if not (preprocessor and isinstance(query, str)):
        return normalize_word(wv, query)
    words = preprocessor.split_words(query)
    if "I" in query and preprocessor.lowercase and get_key_cache(wv).casing.is_turkish:
        dotless_words = preprocessor.split_words(normalize_nfc(query).replace("I", "ı"))
        if len(dotless_words) == len(words):  # A `token_pattern` may split the two readings differently.
            readings = zip(dotless_words, words, strict=True)
            words = [dotless if find_key_index(wv, dotless) >= 0 else dotted for dotless, dotted in readings]
    words = preprocessor.join_phrases(words)
    words = [word if find_key_index(wv, word) >= 0 else _normalize_spelling(wv, word) for word in words]
    return list(filter(None, words))


def normalize_words(wv: VectorStore, queries: Iterable[Any]) -> list[Any]:
    """Replace each of `queries` that is not a key by its normalized words."""
    return [word for query in queries for word in ([query] if wv.has_index_for(query) else normalize_query(wv, query))]


def resolve_key(wv: VectorStore, term: Any) -> Any:
    """Return the key that `term` normalizes to, or `term` if there is none. `term` may be a (word, weight) pair."""
    if isinstance(term, tuple | list) and len(term) == 2 and isinstance(term[0], str):
        return resolve_key(wv, term[0]), term[1]
    words = normalize_words(wv, [term]) if isinstance(term, str) else []
    return words[0] if len(words) == 1 and wv.has_index_for(words[0]) else term


class NormalizedQueries(NamedTuple):
    """Query `i` is represented by the mean of those of `words[offsets[i]:offsets[i + 1]]` that have a vector."""

    words: list[Any]
    indices: np.ndarray
    """Each word's vocabulary index, or -1 for an OOV word."""
    offsets: np.ndarray

    @property
    def is_one_to_one(self) -> bool:
        return bool((np.diff(self.offsets) == 1).all())

    def count_found(self, found: np.ndarray) -> np.ndarray:
        """Count each query's words that have a vector, given the per-word mask `found`."""
        return np.diff(compute_offsets(found)[self.offsets])

    def compute_weights(self, found: np.ndarray) -> np.ndarray:
        """Return each word's weight in the mean of its query."""
        return (found / np.repeat(np.maximum(self.count_found(found), 1), np.diff(self.offsets))).astype(np.float32)

    def compute_means(self, vectors: np.ndarray, found: np.ndarray) -> np.ndarray:
        entries = self.compute_weights(found), np.arange(len(self.words)), self.offsets
        return sparse.csr_array(entries, shape=(len(self.offsets) - 1, len(self.words))) @ vectors


def normalize_queries(
    wv: VectorStore, queries: Sequence[Any], normalize: Callable[[VectorStore, Any], list[Any]] = normalize_query
) -> NormalizedQueries:
    """Normalize a batch of queries. Keys stay as they are."""
    queries = list(queries)
    indices = find_word_indices(wv, queries)
    word_counts = np.ones(len(queries), np.int64)
    oov = np.flatnonzero(indices < 0).tolist()
    if not oov:
        return NormalizedQueries(queries, indices, compute_offsets(word_counts))
    expansions = [normalize(wv, queries[index]) for index in oov]
    word_counts[oov] = list(map(len, expansions))
    replacements = [word for expansion in expansions for word in expansion]
    words = np.repeat(np.fromiter(queries, object, len(queries)), word_counts)
    indices = np.repeat(indices, word_counts)
    is_replaced = indices < 0
    words[is_replaced] = np.fromiter(replacements, object, len(replacements))
    indices[is_replaced] = find_word_indices(wv, replacements)
    return NormalizedQueries(words.tolist(), indices, compute_offsets(word_counts))


class ReplacedVectorsError(RuntimeError):
    """OOV vectors would lie in a different space than `wv.vectors`."""


def normalizes_oov_vectors(wv: VectorStore) -> bool:
    """Return whether OOV vectors must have unit length to match the vocabulary. Raise if they cannot match it."""
    space = detect_space(wv)
    if space is Space.REPLACED and len(wv.subwords.vocabulary):
        raise ReplacedVectorsError(
            "most rows of wv.vectors were replaced, so out-of-vocabulary words would lie in a different space. "
            "Call wv.transformed(matrix, offset) on the original vectors, which moves both, or fit subwords to the "
            "new ones with SubwordKeyedVectors.from_keyed_vectors(wv)"
        )
    return wv.subwords.unit_length or space is Space.NORMALIZED


def _compose_oov(wv: VectorStore, segmentation: Segmentation) -> tuple[np.ndarray, np.ndarray]:
    vectors, found = wv.subwords.compose_oov(segmentation)
    return normalize_rows(vectors) if normalizes_oov_vectors(wv) else vectors, found


def lookup_oov_vector(wv: VectorStore, query: Any) -> np.ndarray | None:
    """Return the vector of one `query` that is not a key, or None. This is a fast path of `lookup_vectors`."""
    wv = take_snapshot(wv)
    words = normalize_query(wv, query)
    if len(words) != 1:
        vectors, found = lookup_vectors(wv, [query])
    elif (index := find_key_index(wv, words[0])) >= 0:
        return wv.vectors[index]
    elif len(vocabulary := wv.subwords.vocabulary):  # Without subwords, the segmenter may be unfitted.
        vectors, found = _compose_oov(wv, vocabulary.segment_word(words[0]))
    else:
        return None
    return vectors[0] if found[0] else None


def lookup_vectors(wv: VectorStore, queries: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return a row for each query, and a mask of the queries that have a vector. The other rows are zeros."""
    wv = take_snapshot(wv)
    normalized = normalize_queries(wv, queries)
    vectors, found = gather_vectors(wv, normalized)
    if normalized.is_one_to_one:
        return vectors, found
    return normalized.compute_means(vectors, found).astype(vectors.dtype), normalized.count_found(found) > 0


def gather_vectors(wv: VectorStore, queries: NormalizedQueries) -> tuple[np.ndarray, np.ndarray]:
    """Return a row for each of `queries.words`, and a mask of the words that have a vector."""
    vocabulary = wv.subwords.vocabulary
    found = queries.indices >= 0
    if found.any():
        vectors = np.asarray(wv.vectors)[queries.indices]
        vectors[~found] = 0
    else:
        vectors = np.zeros((len(found), wv.vectors.shape[1]), wv.vectors.dtype)
    if not len(vocabulary):
        return vectors, found
    oov = np.flatnonzero(~found)

    def compose_batch(batch: slice) -> None:
        segmentation = vocabulary.segment([queries.words[index] for index in oov[batch].tolist()])
        vectors[oov[batch]], found[oov[batch]] = _compose_oov(wv, segmentation)

    if len(oov) > WORDS_PER_BATCH:
        compose_batch(slice(0, 1))  # Builds the spelling neighbor index once, before the threads need it.
    map_batches(compose_batch, len(oov), WORDS_PER_BATCH, vocabulary.limit_workers(workers=None))
    return vectors, found


def make_key_error(wv: VectorStore, key: Any) -> KeyError:
    """Build an error that says why `key` has no vector."""
    vocabulary = wv.subwords.vocabulary
    reason = "it has no trained piece"
    if isinstance(key, str) and len(key) > MAX_WORD_LENGTH:
        reason = f"words of more than {MAX_WORD_LENGTH} characters are not segmented"
    elif vocabulary.ignores_spelling:
        reason = "this model has no pieces"
    elif vocabulary.preprocessor and isinstance(key, str) and not vocabulary.preprocessor(key):
        reason = "preprocessing leaves nothing of it"
    elif key != "" and vocabulary.get_spellings([key]) == [""]:
        reason = "it is not a word that is segmented"
    return KeyError(f"Key {key!r:.80} is not present in the vocabulary, and {reason}")


def gather_subword_rows(wv: VectorStore, queries: NormalizedQueries) -> WordSubwordIndex:
    """Build the subword index of `queries.words`, with the current attention weights."""
    known, oov = np.flatnonzero(queries.indices >= 0), np.flatnonzero(queries.indices < 0)
    known_rows = take_words(get_subword_index(wv), queries.indices[known])
    wv.subwords.composer.update_weights(known_rows)
    oov_rows = wv.subwords.build_oov_index([queries.words[index] for index in oov.tolist()])
    return take_words(concatenate_indexes([known_rows, oov_rows]), np.argsort(np.concatenate([known, oov])))


def compute_query_coverage(wv: VectorStore, queries: Sequence[Any]) -> np.ndarray:
    """Return each query's mean coverage score over its normalized words. A vocabulary word scores 1."""
    wv = take_snapshot(wv)
    vocabulary = wv.subwords.vocabulary
    words, indices, offsets = normalize_queries(wv, queries)
    scores = np.ones(len(words))
    oov = np.flatnonzero(indices < 0)
    oov_words = [words[index] for index in oov.tolist()]
    if vocabulary.is_hashed:
        scores[oov] = compute_hashed_coverage(vocabulary, wv.index_to_key, oov_words)
    else:
        scores[oov] = compute_coverage(vocabulary, oov_words)
    word_counts = np.diff(offsets)
    query_indices = np.repeat(np.arange(len(word_counts)), word_counts)
    return np.bincount(query_indices, scores, len(word_counts)) / np.maximum(word_counts, 1)
