"""Fuse vectors with a pretrained model: extend the vocabulary, blend the two sources, and store the result.

`blending` has the equations. The result needs no new representation. The subword rows are mapped linearly into the new
space, and each key's residual row and spelling-neighbor row are rewritten from its blended vector.
"""

import unicodedata
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from gensim_subword import config
from gensim_subword._util.arrays import compute_row_norms, normalize_rows
from gensim_subword._util.casing import get_lowercase_forms
from gensim_subword._util.unicode import MAX_WORD_LENGTH, normalize_nfc
from gensim_subword.pieces.encoder import SubwordEncoder, transform_encoder
from gensim_subword.pieces.index import create_empty_index
from gensim_subword.pieces.least_squares import require_vectors
from gensim_subword.pieces.residual_rows import add_residual_rows, write_word_vectors
from gensim_subword.pieces.spelling_neighbors import SpellingNeighbors
from gensim_subword.vectors.blending import FusionInputs, blend_vectors
from gensim_subword.vectors.lookup import lookup_vectors, normalizes_oov_vectors
from gensim_subword.vectors.mutation import undo_normalization
from gensim_subword.vectors.pretrained_sources import PretrainedSource, embed_known_words, open_source
from gensim_subword.vectors.store import VectorStore, compute_zipf_counts, estimate_counts, get_key_cache
from gensim_subword.vectors.transforms import build_derived, gather_encoder


@cache
def _get_script(character: str) -> str | None:
    """Return the first word of a letter's Unicode name, such as LATIN or HEBREW, or None for other characters."""
    return unicodedata.name(character, "").partition(" ")[0] if character.isalpha() else None


class _AlphabetFilter:
    """Accepts words whose letters are in the scripts of `keys`, and whose other characters are marks or in `keys`."""

    def __init__(self, keys: list[str]) -> None:
        character_counts = Counter("".join(keys))
        script_counts: Counter[str] = Counter()
        for character, count in character_counts.items():
            if script := _get_script(character):
                script_counts[script] += count
        min_count = config.FUSION_MIN_SCRIPT_FRACTION * script_counts.total()
        self._scripts = {script for script, count in script_counts.items() if count >= min_count}
        self._characters = character_counts.keys()

    def _accepts_character(self, character: str) -> bool:
        if script := _get_script(character):
            return script in self._scripts
        return character in self._characters or unicodedata.category(character).startswith("M")

    def select_words(self, words: list[str]) -> list[str]:
        accepted = set(filter(self._accepts_character, set("".join(words))))
        words = [word for word in words if len(word) <= MAX_WORD_LENGTH and accepted.issuperset(word)]
        return [word for word in words if any(map(str.isalpha, word))]


def match_vocabularies(wv: VectorStore, source: PretrainedSource) -> tuple[list[Any], list[str], np.ndarray]:
    """Return the keys of `wv` followed by the new ones, the spelling of each in `source`, and its token count there.

    Case is ignored: the key `berlin` gets the vector of `Berlin` if only that is whole, and no second key is added.
    """
    casing, vocabulary = get_key_cache(wv).casing, wv.subwords.vocabulary

    def to_lowercase(word: str) -> str:
        return get_lowercase_forms(word, casing.is_turkish)[0]

    spellings = [normalize_nfc(key) if isinstance(key, str) else "" for key in wv.index_to_key]
    whole_words: dict[str, str] = {}
    for word in _AlphabetFilter(spellings).select_words(source.list_words()):
        lowercase = to_lowercase(word)
        if lowercase not in whole_words or word == lowercase:
            whole_words[lowercase] = word

    token_counts = source.count_tokens([word if len(word) <= MAX_WORD_LENGTH else "" for word in spellings])
    lowercase_keys = list(map(to_lowercase, spellings))
    for index in np.flatnonzero(token_counts != 1).tolist():
        if lowercase_keys[index] in whole_words:
            spellings[index], token_counts[index] = whole_words[lowercase_keys[index]], 1
        elif vocabulary.is_unsegmented(spellings[index]):  # The parts of an identifier say nothing about it.
            token_counts[index] = 0
    token_counts[[not word for word in spellings]] = 0

    new_words: dict[str, str] = {}
    known_words = set(lowercase_keys)
    for lowercase, word in whole_words.items():
        key = casing.normalize_case(normalize_nfc(word))
        is_new = lowercase not in known_words and key not in wv.key_to_index
        if is_new and (not vocabulary.preprocessor or vocabulary.preprocessor(key) == [key]):
            new_words.setdefault(key, word)
    token_counts = np.pad(token_counts, (0, len(new_words)), constant_values=1)
    return [*wv.index_to_key, *new_words], [*spellings, *new_words.values()], token_counts


def _write_vectors(encoder: SubwordEncoder, keys: list[Any], old_count: int, vectors: np.ndarray) -> SubwordEncoder:
    """Return an encoder in which `keys` compose to `vectors`. Those after `old_count` become spelling neighbors."""
    assert encoder.neighbors
    words = np.arange(len(keys))
    vocabulary, token_rows = encoder.vocabulary.add_word_tokens(keys)
    new_rows = token_rows[old_count:]
    neighbors = encoder.neighbors.merge(SpellingNeighbors.from_counts(new_rows, np.zeros(len(new_rows), np.int64)))
    encoder = replace(encoder, vocabulary=vocabulary, neighbors=neighbors)
    encoder = add_residual_rows(encoder, words, create_empty_index(len(keys)))  # Only for keys that have none.
    write_word_vectors(encoder, words, token_rows, vectors, workers=None)
    return encoder


def fuse_vectors[Store: VectorStore](
    wv: Store, pretrained: Any, weight: float | None, vector_size: int | None
) -> Store:
    """Return new vectors that blend the snapshot `wv` with `pretrained`."""
    if weight is not None:
        weight = config.require_number("weight", weight, 0, 1)
    if vector_size is not None:
        vector_size = config.require_integer("vector_size", vector_size, 1, config.MAX_VECTOR_SIZE)
    require_vectors(wv.index_to_key, wv.vectors)
    undo_normalization(wv)  # The subword rows have the scale of the unnormalized vectors.
    normalizes_oov_vectors(wv)  # Raises before any download if `wv.vectors` was replaced.

    source = open_source(pretrained)
    keys, spellings, token_counts = match_vocabularies(wv, source)
    external = normalize_rows(embed_known_words(source, spellings, token_counts))
    own = np.asarray(lookup_vectors(wv, keys)[0], np.float32)
    counts = estimate_counts(wv)
    counts = np.pad(counts if counts.any() else compute_zipf_counts(len(wv)), (0, len(keys) - len(wv)))
    norms = compute_row_norms(own)
    own /= np.where(norms, norms, 1)[:, np.newaxis]
    inputs = FusionInputs(np.array(spellings, object), own, counts, external, token_counts)
    vectors, own_map = blend_vectors(inputs, weight, vector_size)
    del inputs, own, external, source  # Lowers the peak memory.
    # Keys keep their norms, which set their weights as spelling neighbors relative to the subword rows.
    norms[len(wv) :] = np.median(norms[: len(wv)])
    vectors *= norms[:, np.newaxis]

    indices = np.append(np.arange(len(wv)), np.full(len(keys) - len(wv), -1))
    encoder = transform_encoder(gather_encoder(wv, indices), own_map, None)
    has_residual_rows = encoder.is_postprocessed and not encoder.projection
    if has_residual_rows:
        encoder = _write_vectors(encoder, keys, len(wv), vectors)
    return build_derived(wv, keys, indices, encoder, vectors, np.full(len(keys), not has_residual_rows))
