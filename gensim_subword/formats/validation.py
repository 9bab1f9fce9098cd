"""Validates the parts of an untrusted safetensors file, and raises ValueError for the first fault.

The kernels have no bounds checks, so every array that they index with must pass through here. A `parse_*` function
validates one part of the state and returns the object that it describes.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from gensim_subword._util.strings import from_utf8
from gensim_subword.config import ATTENTION_HEADS, ATTENTION_UNITS, MAX_VECTOR_SIZE, require_integer, require_number
from gensim_subword.formats.quantization import PRECISIONS, dequantize
from gensim_subword.kernels.composition import RESIDUAL_TAG, WORD_TAG, WordSubwordIndex
from gensim_subword.kernels.neighbor_scores import FEATURE_COUNT, RELATION_COUNT
from gensim_subword.kernels.pieces import POSITION_COUNT
from gensim_subword.kernels.rows import allocate_padded
from gensim_subword.kernels.spans import TAG_SHIFT
from gensim_subword.kernels.strings import MISSING, UNNAMED
from gensim_subword.pieces.composer import Composer
from gensim_subword.pieces.edit_tracking import ProbeVectors
from gensim_subword.pieces.encoder import Projection, SubwordEncoder, projection_from_state
from gensim_subword.pieces.index import create_empty_index, index_from_state, index_to_state
from gensim_subword.pieces.packed_rows import DerivedRows
from gensim_subword.pieces.spelling_neighbors import SpellingNeighbors
from gensim_subword.pieces.vocabulary import SubwordVocabulary
from gensim_subword.segmenters import SavedCustomSegmenter, SupervisedSegmenter

MAX_SUBWORDS_PER_WORD = 8192
"""Exceeds any segmenter's output for the longest word, and bounds the scratch memory of attention."""


def require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)


def check_array(name: str, value: Any, dtype: Any, *shape: int | None) -> np.ndarray:
    """Return `value` if it is a finite array of this `dtype` and `shape`. None in `shape` allows any length."""
    is_valid = isinstance(value, np.ndarray) and value.dtype == dtype and value.ndim == len(shape)
    is_valid = is_valid and all(expected in (None, length) for expected, length in zip(shape, value.shape, strict=True))
    require(is_valid, f"{name} must be an array of {np.dtype(dtype)} with the shape {shape}")
    require(value.dtype.kind != "f" or np.isfinite(value).all(), f"{name} holds NaN or infinity")
    return value


def _require_below(name: str, values: np.ndarray, limit: int) -> None:
    require(values.min(initial=0) >= 0 and (values < limit).all(), f"{name} must be from 0 to {limit - 1}")


def _check_offsets(name: str, value: Any, item_count: int, entry_count: int) -> np.ndarray:
    offsets = check_array(name, value, np.int64, item_count + 1)
    is_sorted = (offsets[:-1] <= offsets[1:]).all()
    require(
        is_sorted and offsets[0] == 0 and offsets[-1] == entry_count, f"{name} must increase from 0 to {entry_count}"
    )
    return offsets


def parse_matrix(name: str, packed: Mapping[str, Any], rows: int, columns: int) -> np.ndarray:
    dtype = packed["values"].dtype
    require(dtype.name in PRECISIONS, f"{name} has the unsupported dtype {dtype}")
    require(packed["values"].shape == (rows, columns), f"{name} must have the shape {(rows, columns)}")
    if "scales" in packed or dtype != np.float32:
        check_array(f"the scales of {name}", packed["scales"], np.float32, rows)
    with np.errstate(over="ignore", invalid="ignore"):
        return check_array(name, dequantize(packed), np.float32, rows, columns)


def check_keys(keys: Any) -> None:
    require(isinstance(keys, list), "the keys must be a list")
    for key in keys:
        if not isinstance(key, str) and not (isinstance(key, int | np.integer) and abs(int(key)) < 2**64):
            raise ValueError(f"a key must be a string or a 64-bit integer, not {key!r:.80}")
    require(len(set(keys)) == len(keys), "a key occurs twice")


def check_segmenter(saved: Mapping[str, Any]) -> None:
    require(
        saved["name"] != SavedCustomSegmenter.name,
        "its segmenter is custom code, which a safetensors file never holds: use a built-in one, or save() and load()",
    )
    # Without its weights it would train at the first lookup, for a time that the file controls.
    require(saved["name"] != SupervisedSegmenter.name or "crf" in saved["state"], "its segmenter is not trained")


def parse_vocabulary(state: Mapping[str, Any]) -> SubwordVocabulary:
    check_segmenter(state["segmenter"])
    whole_words = [*state["whole_words"], *state.get("whole_word_digests", ())]
    require(all(isinstance(word, str) for word in whole_words), "whole_words must be strings")
    text = check_array("piece_text", state["piece_text"], np.uint8, None)
    kinds = check_array("piece_kinds", state["piece_kinds"], np.uint8, None)
    offsets = _check_offsets("piece_offsets", state["piece_offsets"], len(kinds), len(text))
    is_named = kinds != UNNAMED
    _require_below("piece_kinds", kinds[is_named], WORD_TAG + 1 << TAG_SHIFT)
    require(((np.diff(offsets) > 0) == is_named).all(), "piece_offsets gives a named subword no text")
    from_utf8(text)  # Raises for invalid UTF-8.
    require((text[offsets[:-1][is_named]] & 0xC0 != 0x80).all(), "piece_offsets points inside a UTF-8 character")
    # Many duplicate subwords would make the hash table take quadratic time.
    data = text.tobytes()
    texts = (data[start:end] for start, end in pairwise(offsets.tolist()) if start < end)
    require(len(set(zip(texts, kinds[is_named].tolist(), strict=True))) == is_named.sum(), "a subword occurs twice")
    vocabulary = SubwordVocabulary.from_state(state)
    require(not is_named[: vocabulary.rules.buckets].any(), "a hash bucket has subword text")
    require(len(vocabulary) >= vocabulary.rules.buckets, "it has fewer rows than buckets")
    if len(vocabulary):
        vocabulary.build_index(["word"])  # Make a broken segmenter fail now, not at the first OOV lookup.
    return vocabulary


def parse_neighbors(state: Mapping[str, Any], vocabulary: SubwordVocabulary) -> SpellingNeighbors:
    rows = check_array("neighbours.rows", state["rows"], np.int32, None)
    _require_below("neighbours.rows", rows, len(vocabulary))
    require(len(np.unique(rows)) == len(rows), "neighbours.rows has a duplicate")
    check_array("neighbours.log_counts", state["log_counts"], np.float32, len(rows))
    check_array("neighbours.coefficients", state["coefficients"], np.float64, RELATION_COUNT, FEATURE_COUNT)
    for name in ("gain", "kept"):
        require_number(f"neighbours.{name}", state[name], 0, 100)
    return SpellingNeighbors.from_state(state)


def parse_word_rows(name: str, value: Any, word_count: int, row_count: int) -> np.ndarray:
    """Return a subword row or MISSING for each word."""
    if value is None:
        return np.full(word_count, MISSING, np.int32)
    rows = check_array(name, value, np.int32, word_count)
    _require_below(name, rows[rows != MISSING], row_count)
    return rows


def parse_derived_rows(state: Mapping[str, Any], subwords: SubwordEncoder, vector_size: int) -> DerivedRows:
    """Allow at most three rows per word, each of the word vectors' size, which bounds the unpacked matrix."""
    lengths, row_count = np.diff(subwords.subword_index.offsets), len(subwords.vocabulary)
    derived = DerivedRows.from_state(state)
    for rows, length in zip(derived, (len(lengths), len(lengths), None), strict=True):
        check_array("derived_rows", rows, np.int32, length)
    rows = derived.list_rows()
    _require_below("derived_rows", rows, row_count)
    require(len(np.unique(rows)) == len(rows), "derived_rows has a duplicate")
    require(len(derived.zero_rows) <= len(lengths), "derived_rows has more zero rows than there are words")
    require(lengths[derived.residual_rows != MISSING].all(), "a word without subwords has a residual row")
    require(not len(rows) or subwords.composer.vector_size == vector_size, "derived_rows must have the vector size")
    return derived


def parse_probes(state: Mapping[str, Any], word_count: int, vector_size: int) -> ProbeVectors:
    words = check_array("landmarks.words", state["words"], np.int64, None)
    _require_below("landmarks.words", words, word_count)
    return ProbeVectors(words, check_array("landmarks.vectors", state["vectors"], np.float32, len(words), vector_size))


def parse_projection(state: Mapping[str, Any] | None, vector_size: int) -> Projection:
    projection = projection_from_state(state)
    for matrix, normalizer, offset in reversed(projection):
        check_array("projection.matrix", matrix, np.float32, None, vector_size)
        if offset is not None:
            check_array("projection.offset", offset, np.float32, vector_size)
        vector_size = require_integer("the rows of projection.matrix", len(matrix), 1, MAX_VECTOR_SIZE)
        check_array("projection.normaliser", normalizer, np.float32, vector_size, None)
    return projection


def parse_dense_matrices(
    state: Mapping[str, Any], vocabulary: SubwordVocabulary, vector_size: int, is_postprocessed: bool
) -> dict[str, np.ndarray]:
    """Return the composer's matrices, without any subword rows."""
    heads, positions = ATTENTION_HEADS[vocabulary.options.composition], vocabulary.position_count
    shapes = {
        "positions": (positions and positions + is_postprocessed, vector_size),
        "hidden": (ATTENTION_UNITS if heads else 0, vector_size),
        "heads": (heads, ATTENTION_UNITS),
    }
    dense = {name: check_array(name, state[name]["values"], np.float32, *shape) for name, shape in shapes.items()}
    return dense | {"pieces": allocate_padded(0, vector_size)}


def parse_subword_index(
    state: Mapping[str, Any], composer: Composer, word_count: int, vocabulary: SubwordVocabulary
) -> WordSubwordIndex:
    index = index_from_state(state)
    _check_offsets("word_rows.offsets", index.offsets, word_count, len(index.rows))
    for key, template in index_to_state(create_empty_index(0)).items():
        if key != "offsets":
            check_array(f"word_rows.{key}", state[key], template.dtype, len(index.rows))
    if not vocabulary.is_hashed:  # fastText has no maximum word length, and no attention.
        _require_below("the number of a word's subwords", np.diff(index.offsets), MAX_SUBWORDS_PER_WORD + 1)
    _require_below("word_rows.rows", index.rows, len(vocabulary))
    _require_below("word_rows.positions", index.positions, len(composer.parameters.positions) or POSITION_COUNT)
    _require_below("word_rows.tags", index.tags[index.tags != RESIDUAL_TAG], WORD_TAG + 1)
    return index
