"""Create new vectors from existing ones. The source is never modified, and the result composes OOV words too.

- `transform_vectors` applies an affine map. `compute_principal_axes` and `compute_rotation` give matrices for it.
- `restrict_vectors` selects another vocabulary.
- `convert_vectors`, `copy_vectors` and `fit_subwords` take vectors from gensim.
"""

import copy
from collections.abc import Iterable
from dataclasses import replace
from itertools import batched
from typing import Any

import numpy as np
from gensim.models import KeyedVectors
from gensim.models.fasttext import FastTextKeyedVectors
from numpy.typing import ArrayLike

from gensim_subword._util.arrays import normalize_rows
from gensim_subword._util.threads import WORDS_PER_BATCH, resolve_workers
from gensim_subword.config import (
    MAX_VECTOR_SIZE,
    SubwordOptions,
    require_integer,
    require_words,
    require_workers,
)
from gensim_subword.formats.word2vec import drop_unfilled_rows
from gensim_subword.kernels.rows import compute_row_checksums
from gensim_subword.pieces.edit_tracking import Space
from gensim_subword.pieces.encoder import SubwordEncoder, restrict_encoder, transform_encoder
from gensim_subword.pieces.index import pad_index, take_words
from gensim_subword.pieces.least_squares import fit_subword_vectors, require_vectors
from gensim_subword.pieces.vocabulary import NO_RARE_WORDS, SubwordVocabulary
from gensim_subword.segmenters import SegmenterLike, make_segmenter
from gensim_subword.vectors.fasttext import copy_gensim_fasttext
from gensim_subword.vectors.lookup import normalizes_oov_vectors, resolve_key
from gensim_subword.vectors.mutation import detect_space, get_assigned_mask, replace_vectors, set_vocabulary
from gensim_subword.vectors.store import (
    VectorStore,
    compute_zipf_counts,
    copy_shallow,
    estimate_counts,
    find_word_indices,
    get_subword_index,
)

_MIN_FITTED_SUBWORD_WORDS = 2
"""A subword of a single word predicts little about other words, and n-gram segmenters produce millions of those."""


def _gather_values(values: np.ndarray, indices: np.ndarray, default: Any) -> np.ndarray:
    """Return `values[indices]`, with `default` where an index is -1 or out of range."""
    result = np.full(len(indices), default, values.dtype)
    is_valid = (indices >= 0) & (indices < len(values))
    result[is_valid] = values[indices[is_valid]]
    return result


def gather_encoder(wv: VectorStore, indices: np.ndarray) -> SubwordEncoder:
    """Return the encoder of `wv` with a new subword index for the words `indices`. Index -1 gives an empty entry."""
    padded_index = pad_index(get_subword_index(wv), len(wv) + 1)
    index = take_words(padded_index, np.where(indices < 0, len(wv), indices))
    return replace(wv.subwords, subword_index=index, unit_length=normalizes_oov_vectors(wv))


def build_derived[Store: VectorStore](
    wv: Store,
    keys: list[Any],
    indices: np.ndarray,
    encoder: SubwordEncoder,
    vectors: np.ndarray,
    is_assigned: np.ndarray | None = None,
) -> Store:
    """Return new vectors in which `keys[i]` inherits the attributes of word `indices[i]` of `wv`, or none for -1.

    `is_assigned` marks the vectors that `encoder` does not compose. By default it is inherited too.
    """
    attributes = {}
    for name, values in wv.expandos.items():
        default = None if values.dtype.hasobject else values.dtype.type()
        attributes[name] = _gather_values(estimate_counts(wv) if name == "count" else values, indices, default)
    derived = copy_shallow(wv)
    set_vocabulary(derived, keys, vectors, attributes)
    if is_assigned is None:
        is_assigned = _gather_values(get_assigned_mask(wv), indices, True)
    # Flipping a bit of its checksum keeps an assigned vector marked as assigned.
    replace_vectors(derived, encoder, vectors, compute_row_checksums(vectors) ^ is_assigned)
    locks = np.asarray(wv.vectors_lockf)
    derived.vectors_lockf = _gather_values(locks, indices, 1) if len(locks) > 1 else locks.copy()
    derived.vector_size = vectors.shape[1]
    derived.fasttext_origin = None
    derived.lifecycle_events = copy.copy(getattr(wv, "lifecycle_events", []))
    return derived


def _require_finite(name: str, values: ArrayLike) -> np.ndarray:
    array = np.array(values, np.float32)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity")
    return array


def transform_vectors[Store: VectorStore](wv: Store, matrix: ArrayLike, offset: ArrayLike | None = None) -> Store:
    """Return new vectors in which each word's vector `v` becomes `v @ matrix + offset`."""
    matrix = _require_finite("matrix", matrix)
    if matrix.ndim != 2 or len(matrix) != wv.vector_size or not 1 <= matrix.shape[1] <= MAX_VECTOR_SIZE:
        raise ValueError(f"matrix must have the shape ({wv.vector_size}, new vector size); got {matrix.shape}")
    vectors = np.asarray(wv.vectors) @ matrix
    if offset is not None:
        offset = _require_finite("offset", offset)
        if offset.shape not in ((matrix.shape[1],), (1, matrix.shape[1])):
            raise ValueError(f"offset must have the shape ({matrix.shape[1]},) of a new vector; got {offset.shape}")
        offset = offset.ravel()
        vectors += offset
    indices = np.arange(len(wv))
    encoder = transform_encoder(gather_encoder(wv, indices), matrix, offset)
    return build_derived(wv, list(wv.index_to_key), indices, encoder, vectors)


def compute_principal_axes(wv: VectorStore, axis_count: int) -> np.ndarray:
    """Return the first `axis_count` principal axes of the vocabulary's vectors, as columns."""
    axis_count = require_integer("vector_size", axis_count, 1, wv.vector_size)
    require_vectors(wv.index_to_key, wv.vectors)
    mean = wv.vectors.mean(axis=0, dtype=np.float64)
    scatter = np.zeros((wv.vector_size, wv.vector_size))
    for start in range(0, len(wv), WORDS_PER_BATCH):
        centered = wv.vectors[start : start + WORDS_PER_BATCH] - mean
        scatter += centered.T @ centered
    return compute_top_eigenvectors(scatter, axis_count)


def compute_top_eigenvectors(scatter: np.ndarray, axis_count: int) -> np.ndarray:
    axes = np.linalg.eigh(scatter).eigenvectors[:, ::-1][:, :axis_count]
    # An eigenvector's sign depends on the machine, so make its largest component positive.
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axis_count)])


def compute_rotation(wv: VectorStore, other: KeyedVectors) -> np.ndarray:
    """Return the rotation R that minimizes |X R - Y| over the unit vectors X and Y of the shared keys."""
    require_keyed_vectors(other, "other")
    shared_keys = [key for key in wv.key_to_index if key in other.key_to_index]
    if len(shared_keys) < (required_count := min(wv.vector_size, other.vector_size)):
        raise ValueError(
            f"the two vocabularies share {len(shared_keys)} keys, but a rotation in {required_count} dimensions needs "
            f"at least {required_count}: check that both use the same preprocessing, or lower vector_size"
        )
    covariance = np.zeros((wv.vector_size, other.vector_size))
    for keys in batched(shared_keys, WORDS_PER_BATCH):
        source, target = (
            normalize_rows(_require_finite(name, kv.vectors[[kv.key_to_index[key] for key in keys]]))
            for name, kv in (("vectors", wv), ("other.vectors", other))
        )
        covariance += source.T @ target
    return solve_procrustes(covariance)


def solve_procrustes(covariance: np.ndarray) -> np.ndarray:
    """Return the orthogonal R that minimizes |X R - Y|. If `covariance` = X^T Y = U S V^T, then R = U V^T."""
    left, _, right = np.linalg.svd(covariance, full_matrices=False)
    return left @ right


def restrict_vectors[Store: VectorStore](wv: Store, words: Iterable[Any], prune: bool) -> Store:
    """Return new vectors whose vocabulary is `words`. `restrict_encoder` describes `prune`."""
    require_words("words", words)
    if not np.iterable(words):
        raise TypeError(
            f"words must be a collection of keys; got {words!r:.80}. To keep the first n, pass wv.index_to_key[:n]"
        )
    words = list(words)
    if not words:
        raise ValueError("words is empty: the new vocabulary needs at least one word")
    source_indices = {
        wv.index_to_key[index] if index >= 0 else word: index
        for word, index in zip(words, find_word_indices(wv, words).tolist(), strict=True)
    }
    keys = list(source_indices)
    indices = np.array(list(source_indices.values()), np.int64)
    vectors = wv[keys]
    # A case variant of a key inherits that key's count, and so its SIF weight.
    counts = _gather_values(estimate_counts(wv), find_word_indices(wv, [resolve_key(wv, key) for key in keys]), 0)
    encoder = restrict_encoder(gather_encoder(wv, indices), keys, counts, prune)
    restricted = build_derived(wv, keys, indices, encoder, vectors)
    if "count" in restricted.expandos:
        restricted.expandos["count"] = counts
    return restricted


def require_keyed_vectors(kv: object, name: str = "kv") -> None:
    if not isinstance(kv, KeyedVectors):
        raise TypeError(f"{name} must be gensim's KeyedVectors, such as model.wv; got {type(kv).__name__}")


def _copy_vocabulary(wv: VectorStore, kv: KeyedVectors) -> None:
    vectors = np.array(kv.vectors, np.promote_types(kv.vectors.dtype, np.float32), order="C")
    set_vocabulary(wv, list(kv.index_to_key), vectors, {name: values.copy() for name, values in kv.expandos.items()})


def convert_vectors[Store: VectorStore](cls: type[Store], kv: KeyedVectors) -> Store:
    """Copy gensim's vectors into a new `cls`. Only FastText vectors bring subwords with them."""
    wv = cls(kv.vectors.shape[1])
    if isinstance(kv, FastTextKeyedVectors):
        copy_gensim_fasttext(wv, kv)
    else:
        _copy_vocabulary(wv, drop_unfilled_rows(kv))
    return wv


def copy_vectors[Store: VectorStore](cls: type[Store], kv: KeyedVectors) -> Store:
    """Return a `cls` that shares no array with `kv`. It has the subwords of `kv` if those match its vectors."""
    if not isinstance(kv, cls) or detect_space(kv) is Space.REPLACED:
        return convert_vectors(cls, kv)
    indices = np.arange(len(kv))
    encoder = replace(gather_encoder(kv, indices), composer=kv.subwords.composer.copy())
    wv = build_derived(kv, list(kv.index_to_key), indices, encoder, np.array(kv.vectors))
    if kv.fasttext_origin and kv.fasttext_origin.keys == tuple(kv.index_to_key):
        wv.fasttext_origin = kv.fasttext_origin
    return wv


def fit_subwords(
    wv: VectorStore, kv: KeyedVectors, segmenter: SegmenterLike, whole_words: Iterable[str], workers: int | None
) -> None:
    """Copy `kv` into the empty `wv`, and fit subword vectors to its word vectors by least squares."""
    workers = resolve_workers(require_workers(workers))
    keys = kv.index_to_key
    require_vectors(keys, kv.vectors)
    segmenter = copy.copy(make_segmenter(segmenter))
    options = SubwordOptions(word_token=False)
    vocabulary = SubwordVocabulary(segmenter, options, whole_words, getattr(kv, "preprocessor", None))
    if not segmenter.is_fitted:
        # Vector files list words by descending frequency but have no counts.
        segmenter.fit(vocabulary.count_spellings(keys, compute_zipf_counts(len(keys))))
    segmenter.min_piece_words = max(segmenter.min_piece_words, _MIN_FITTED_SUBWORD_WORDS)

    _copy_vocabulary(wv, kv)
    vocabulary, index, _ = vocabulary.add_words(keys, np.zeros(len(keys), bool), NO_RARE_WORDS, workers)
    encoder = SubwordEncoder.create_empty(wv.vector_size, vocabulary)
    composer = encoder.composer.resize(len(vocabulary))
    fit_subword_vectors(index, wv.vectors, composer.get_matrix("pieces"), workers)
    wv.subwords = replace(encoder, composer=composer)
