"""The data behind `SubwordKeyedVectors`, and read access to it: snapshots, key indices and word counts.

Lookups may run on any thread while the model trains. A writer therefore builds new arrays and installs them with one
`__dict__.update`, which is atomic, and a reader that needs several attributes calls `take_snapshot` first.
"""

# ruff: noqa: SLF001

from collections.abc import Sequence
from typing import Any

import numpy as np
from gensim.models import KeyedVectors

from gensim_subword._util.strings import are_all_strings
from gensim_subword._util.unicode import normalize_nfc, normalize_nfc_batch
from gensim_subword.config import SubwordOptions
from gensim_subword.kernels.composition import WordSubwordIndex
from gensim_subword.kernels.strings import find_tokens
from gensim_subword.pieces.edit_tracking import EditTracker
from gensim_subword.pieces.encoder import SubwordEncoder
from gensim_subword.pieces.index import count_words, pad_index
from gensim_subword.pieces.vocabulary import SubwordVocabulary
from gensim_subword.segmenters import NgramSegmenter
from gensim_subword.vectors.keys import KeyCache

_MIN_ZIPF_COUNT = 5
_MIN_RANK_COUNT = 10
"""Fewer real counts than this can form the sequence n, n - 1, ..., 1 by chance."""


class VectorStore(KeyedVectors):
    """gensim's keys, vectors and per-key attributes, plus the `subwords` that compose out-of-vocabulary vectors."""

    vectors: np.ndarray
    index_to_key: list[Any]
    key_to_index: dict[Any, int]
    expandos: dict[str, np.ndarray]
    lifecycle_events: list[dict[str, Any]]
    fasttext_origin: Any = None
    """The rest of the fastText `.bin` file that the vectors were loaded from, if any."""

    def __init__(self, vector_size: int, count: int = 0, dtype: Any = np.float32, mapfile_path: Any = None) -> None:
        self._norm_cache: list[np.ndarray | None] = [None]
        super().__init__(vector_size, count, dtype, mapfile_path)
        self.vectors_lockf = np.ones(1, np.float32)
        self.subwords = SubwordEncoder.create_empty(vector_size, SubwordVocabulary(NgramSegmenter(), SubwordOptions()))
        self._key_cache = KeyCache()
        self._edit_tracker = EditTracker.create(self.vectors[:0], np.zeros(0, np.int64))

    @property
    def norms(self) -> Any:
        """The L2 norms of `vectors`, or None until a query needs them."""
        return self._norm_cache[0]

    @norms.setter
    def norms(self, norms: np.ndarray | None) -> None:
        # Snapshots share the list. It is replaced along with `vectors`, so an old snapshot cannot store stale norms.
        if norms is None:
            self._norm_cache = [None]
        else:
            self._norm_cache[0] = norms


def copy_shallow[Instance](instance: Instance) -> Instance:
    """Copy the attribute bindings of `instance`, bypassing `__getstate__`."""
    other = object.__new__(type(instance))
    other.__dict__.update(vars(instance))
    return other


def take_snapshot[Store: VectorStore](wv: Store) -> Store:
    """Return a view of `wv` that later updates do not affect."""
    get_key_cache(wv)  # Filled in the snapshot, the cache would be discarded with it.
    return copy_shallow(wv)


def get_key_cache(wv: VectorStore) -> KeyCache:
    """Return the key cache. It grows incrementally, because gensim's readers look up each key before adding it."""
    cache, key_count = wv._key_cache, len(wv.key_to_index)
    if cache.key_count > key_count:
        wv._key_cache = cache = KeyCache()
    if cache.key_count < key_count:
        new_keys = wv.index_to_key[cache.key_count : key_count]
        cache = cache.with_keys(new_keys, indexes_spelling=not wv.subwords.vocabulary.is_hashed)
        wv._key_cache = cache = cache._replace(key_count=key_count)
    return cache


def find_key_index(wv: VectorStore, key: Any) -> int:
    """Return the index of `key`, or -1. Its Unicode form is ignored, except in fastText's vectors."""
    index = wv.key_to_index.get(key, -1)
    if index < 0 and isinstance(key, str) and not wv.subwords.vocabulary.is_hashed:
        spelling = normalize_nfc(key)
        return wv.key_to_index.get(get_key_cache(wv).keys_by_nfc.get(spelling, spelling), -1)
    return index


def find_key_indices(wv: VectorStore, keys: Sequence[Any]) -> np.ndarray:
    """Apply `find_key_index` to each of `keys`."""
    if normalize_nfc_batch(keys) is keys and not get_key_cache(wv).keys_by_nfc:
        return find_tokens(wv.key_to_index, keys)
    return np.fromiter((find_key_index(wv, key) for key in keys), np.int64, len(keys))


def find_word_index(wv: VectorStore, word: Any) -> int:
    """Like `find_key_index`, but take an integer for a row index, as gensim does, unless some key is an integer."""
    index = find_key_index(wv, word)
    is_row = index < 0 and isinstance(word, int | np.integer) and 0 <= word < len(wv.index_to_key)
    return int(word) if is_row and not get_key_cache(wv).has_integers else index


def find_word_indices(wv: VectorStore, words: Sequence[Any]) -> np.ndarray:
    """Apply `find_word_index` to each of `words`."""
    if are_all_strings(words):
        return find_key_indices(wv, words)
    return np.array([find_word_index(wv, word) for word in words], np.int64)


def build_key_to_index(keys: Sequence[Any], start: int = 0) -> dict[Any, int]:
    return dict(zip(keys, range(start, start + len(keys)), strict=True))


def get_subword_index(wv: VectorStore) -> WordSubwordIndex:
    """Return the subword rows of every vocabulary word. A word that the user added has none until it is trained."""
    index = wv.subwords.subword_index
    if len(wv) < count_words(index):
        raise ValueError(
            f"index_to_key has {len(wv)} keys, but the subword index has {count_words(index)}: removing keys in place "
            "is not supported. Use wv.restricted(words), wv.vectors_for_all(words) or max_final_vocab"
        )
    return index if len(wv) == count_words(index) else pad_index(index, len(wv))


def compute_zipf_counts(key_count: int) -> np.ndarray:
    """Return counts that follow Zipf's law, for keys in order of descending frequency."""
    return key_count * _MIN_ZIPF_COUNT // np.arange(1, key_count + 1)


def estimate_counts(wv: KeyedVectors) -> np.ndarray:
    """Return each word's corpus count, which is 0 for an added word.

    Vector files have no counts and are loaded with the placeholders n, n - 1, ..., 1. Zipf's law replaces those.
    """
    counts = np.asarray(wv.expandos.get("count", ()), np.int64)[: len(wv)]
    if len(counts) < len(wv):
        counts = np.pad(counts, (0, len(wv) - len(counts)))
    rank_count = int(counts[0]) if len(counts) else 0
    if _MIN_RANK_COUNT <= rank_count <= len(counts) and (counts[:rank_count] == np.arange(rank_count, 0, -1)).all():
        return np.append(compute_zipf_counts(rank_count), counts[rank_count:])
    return counts
