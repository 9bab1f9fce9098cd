"""String helpers for the segmenters: arrays for their kernels, substring search, and validation of saved lexicons."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gensim_subword._util.strings import encode_code_points
from gensim_subword.kernels.trie import KeyIndex, build_trie

# Training is quadratic in a word's length, and longer tokens are hardly ever words.
MAX_TRAINING_WORD_LENGTH = 48


def build_word_trie(words: Sequence[str]) -> tuple[KeyIndex, np.ndarray]:
    """Return the trie of the non-empty `words`, and the node at which each word ends."""
    characters, lengths = encode_code_points(words)
    trie, paths = build_trie(characters, lengths)
    return trie, paths[lengths.cumsum() - 1]


def find_substrings(candidates: Iterable[str], words: Iterable[str]) -> set[str]:
    """Return the `candidates` that are single characters or occur inside one of `words`."""
    candidates = set(candidates)
    prefixes = {candidate[:end] for candidate in candidates for end in range(1, len(candidate) + 1)}
    found = set()
    for word in words:
        for start in range(len(word) - 1):
            end = start + 2
            while end <= len(word) and word[start:end] in prefixes:
                found.add(word[start:end])
                end += 1
    return {candidate for candidate in candidates if len(candidate) <= 1 or candidate in found}


def require_strings(name: str, strings: Any) -> list[str]:
    if not isinstance(strings, list | tuple) or not all(isinstance(text, str) and text for text in strings):
        raise ValueError(f"{name} must be a list of non-empty strings")
    return list(strings)


def counts_to_state(counts: Mapping[str, float]) -> dict[str, Any]:
    return {"strings": list(counts), "counts": np.fromiter(counts.values(), np.float64, len(counts))}


def counts_from_state(name: str, state: Mapping[str, Any]) -> dict[str, float]:
    strings, counts = require_strings(name, state["strings"]), np.asarray(state["counts"], np.float64)
    if counts.shape != (len(strings),) or not np.all(np.isfinite(counts) & (counts > 0)):
        raise ValueError(f"{name} must have one positive count for each string")
    return dict(zip(strings, counts.tolist(), strict=True))


def select_training_words(word_counts: Mapping[str, int]) -> dict[str, int]:
    """Return the words with a positive count and a trainable length, by descending count and then alphabetically."""
    words = sorted(
        word for word, count in word_counts.items() if count > 0 and 0 < len(word) <= MAX_TRAINING_WORD_LENGTH
    )
    return {word: word_counts[word] for word in sorted(words, key=word_counts.__getitem__, reverse=True)}
